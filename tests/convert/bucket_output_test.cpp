#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "io/checkpoint/weights.h"
#include "io/store/s3/upload.h"
#include "tests/convert/folder_contents.h"
#include "tests/convert/mock_bucket.h"
#include "tests/support/tiny_checkpoint.h"
#include "togguf/convert.h"
#include "togguf/retry.h"

namespace togguf::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using BucketFault = MockBucket::Fault;

class ToABucket : public WithTinyCheckpoint {
 protected:
  ToABucket() { create_directory(staging_); }

  // What the same options write to a disk.
  MockBucket::Contents on_disk(ConvertOptions options) const {
    const Scratch folder;
    options.output = folder / options.output.filename();
    options.delivery = {};
    convert_model(options);
    return contents_of_folder(folder.path());
  }

  ConvertOptions of_other_weights() const {
    ConvertOptions options = options_;
    options.source = scratch_ / "other";
    synthesize_checkpoint(options.source, {.shape = "tiny", .layers = 1, .experts = 2, .seed = 2});
    return options;
  }

  // Where no sample sees it, so that the plan id stays.
  void repair(std::string_view tensor) const {
    for (const io::StoredTensor& stored : io::read_weights(model_)) {
      if (stored.name.find(tensor) != std::string::npos)
        io::File(shard_, O_WRONLY).write_at(stored.bytes.offset, "\1\1");
    }
  }

  // After every request from now on, the names hold one of the two sets, or lack a split.
  void forbid_a_mix(const MockBucket::Contents& older, const MockBucket::Contents& newer) {
    bucket_.after_request = [this, older, newer] {
      const auto holds = [this](const auto& file) { return bucket_.objects.at(file.first).bytes == file.second; };
      if (!std::ranges::all_of(newer, [this](const auto& file) { return bucket_.objects.contains(file.first); }))
        return;
      EXPECT_TRUE(std::ranges::all_of(older, holds) || std::ranges::all_of(newer, holds)) << bucket_.requests;
    };
  }

  MockBucket bucket_;
  Path staging_ = scratch_ / "staging";
  ConvertOptions options_ = {.source = model_,
                             .output = "s3://b/m.gguf",
                             .split_max_tensors = 5,
                             .resources = {.threads = 1},
                             .delivery = {.scratch = staging_}};
};

TEST_F(ToABucket, GoesWhatGoesToADiskWithAFewFilesOnScratchAtATime) {
  options_.split_max_tensors = 1;
  options_.checksums = true;
  size_t most_staged = 0;
  bucket_.fault = [&](size_t, const std::string& method) {
    if (method != "PUT") return BucketFault::none;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // so that the stream would run ahead
    size_t staged = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(staging_)) {
      staged += entry.path().extension() == ".gguf" || entry.path().extension() == ".partial" ? 1 : 0;
    }
    most_staged = std::max(most_staged, staged);
    return BucketFault::none;
  };
  std::vector<std::string> announced;
  options_.delivery.on_file = [&](const FinishedFile& file) { announced.push_back(file.path); };
  const ConvertReport report = convert_model(options_);
  EXPECT_TRUE(bucket_.contents() == on_disk(options_));
  EXPECT_THAT(most_staged, testing::AllOf(testing::Ge(1), testing::Le(4)));  // a rename may be counted twice
  EXPECT_TRUE(is_empty(staging_));
  EXPECT_EQ(announced.size(), report.files.size() + 1);
  EXPECT_EQ(announced.back(), "s3://b/m.gguf.sha256");
}

TEST_F(ToABucket, ARerunSendsOnlyWhatIsMissingOrMadeFromOtherWeights) {
  const ConvertReport first = convert_model(options_);
  const auto sent_by_a_rerun = [&] {
    bucket_.bytes_received = 0;
    convert_model(options_);
    EXPECT_TRUE(bucket_.contents() == on_disk(options_));
    return bucket_.bytes_received;
  };
  EXPECT_EQ(sent_by_a_rerun(), 0);
  EXPECT_EQ(convert_model(options_).totals.bytes_read, 0);
  last_write_time(shard_, std::filesystem::file_time_type::clock::now());
  EXPECT_EQ(sent_by_a_rerun(), 0);
  bucket_.objects.erase(first.files[1].path.filename());
  bucket_.objects[first.files[2].path.filename()].metadata.clear();
  EXPECT_EQ(sent_by_a_rerun(), first.files[1].bytes + first.files[2].bytes);
  repair("embed_tokens");
  EXPECT_EQ(sent_by_a_rerun(), first.files[0].bytes);
  options_.checksums = true;
  const uint64_t sent = sent_by_a_rerun();
  EXPECT_EQ(sent, bucket_.objects["m.gguf.sha256"].bytes.size());
}

TEST_F(ToABucket, AnOutageFromAnyRequestOnLeavesNoMixAndARerunFinishes) {
  const ConvertOptions older = of_other_weights();
  convert_model(older);
  const auto before = bucket_.objects;
  const MockBucket::Contents wanted = on_disk(options_);
  forbid_a_mix(bucket_.contents(), wanted);
  size_t failures = 0;
  for (size_t start = 0; failures == start / 2; start += 2) {
    bucket_.objects = before;
    bucket_.requests = 0;
    bucket_.fault = [start](size_t number, const std::string&) {
      return number < start ? BucketFault::none : number == start ? BucketFault::lost_answer : BucketFault::refused;
    };
    try {
      convert_model(options_);
    } catch (const Failure& failure) {
      ++failures;
      EXPECT_TRUE(retry_may_help(failure)) << failure.what();
    }
    bucket_.fault = nullptr;
    convert_model(options_);
    ASSERT_TRUE(bucket_.contents() == wanted) << start;
    ASSERT_TRUE(bucket_.uploads.empty() && is_empty(staging_)) << start;
  }
  EXPECT_GT(failures, 10);
}

TEST_F(ToABucket, AFileThatCouldNotBeSentIsNotConvertedAgain) {
  options_.split_max_tensors.reset();
  bucket_.fault = [](size_t, const std::string& method) {
    return method == "PUT" ? BucketFault::refused : BucketFault::none;
  };
  EXPECT_THAT(error_of([&] { convert_model(options_); }), HasSubstr("s3://b/m.gguf: the server answers SlowDown"));
  bucket_.fault = nullptr;
  EXPECT_EQ(convert_model(options_).totals.bytes_read, 0);
  EXPECT_TRUE(bucket_.contents() == on_disk(options_));
}

TEST_F(ToABucket, AnOlderSetStaysUntilTheLastPartEndsInAnyOrder) {
  options_.split_max_tensors = 3;
  const ConvertOptions older = of_other_weights();
  const MockBucket::Contents wanted = on_disk(options_);
  forbid_a_mix(on_disk(older), wanted);
  std::minstd_rand random(3);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (int round = 0; round < 3; ++round) {
    convert_model(older);
    const MockBucket::Contents before = bucket_.contents();
    std::vector<size_t> order = {0, 1, 2};
    std::ranges::shuffle(order, random);
    for (const size_t part : order) {
      EXPECT_TRUE(std::ranges::includes(bucket_.contents(), before));
      options_.part = {part, order.size()};
      const ConvertReport report = convert_model(options_);
      EXPECT_EQ(report.files[report.share().files.at(0)].waiting, part != order.back());
    }
    EXPECT_TRUE(bucket_.contents() == wanted);
  }
}

TEST_F(ToABucket, PartsThatEndTogetherBothSwapWithoutHarm) {
  convert_model(of_other_weights());
  const MockBucket::Contents wanted = on_disk(options_);
  forbid_a_mix(bucket_.contents(), wanted);
  const auto run_part = [&](size_t part) {
    ConvertOptions options = options_;
    options.part = {part, 2};
    EXPECT_EQ(error_of([&] { convert_model(options); }), "");
  };
  {
    const std::jthread other(run_part, 0);
    run_part(1);
  }
  EXPECT_TRUE(bucket_.contents() == wanted);
}

TEST_F(ToABucket, RepairsInTwoPartsTakeTheirNamesTogether) {
  convert_model(options_);
  const MockBucket::Contents older = bucket_.contents();
  repair("proj");
  repair("embed_tokens");
  const MockBucket::Contents wanted = on_disk(options_);
  forbid_a_mix(older, wanted);
  for (const size_t part : {0, 1}) {
    EXPECT_TRUE(std::ranges::includes(bucket_.contents(), older));
    options_.part = {part, 2};
    convert_model(options_);
  }
  EXPECT_TRUE(bucket_.contents() == wanted);
}

TEST_F(ToABucket, OnlyItsOwnAbandonedUploadsAreAbortedAndLeftoversAreNamed) {
  options_.split_max_tensors.reset();
  bucket_.uploads = {{"a", {"m.gguf"}}, {"b", {"m.gguf.partial"}}, {"c", {"m.gguf.backup"}}};
  bucket_.objects = {{"m-00001-of-00002.gguf", {}}, {"m.gguf.sha256", {}}};
  EXPECT_THAT(convert_model(options_).notices,
              testing::AllOf(has_notice("leftover-outputs"), has_notice("stale-checksum")));
  EXPECT_THAT(bucket_.uploads, testing::ElementsAre(testing::Key("c")));
  EXPECT_EQ(bucket_.objects.size(), 3);
}

TEST_F(ToABucket, RefusalsComeBeforeAnyWork) {
  bucket_.fault = [](size_t, const std::string& method) {
    return method == "GET" ? BucketFault::none : BucketFault::denied;
  };
  const auto refusal = [&] { return error_of([&] { convert_model(options_); }); };
  EXPECT_THAT(refusal(), EndsWith("[no-access]"));
  EXPECT_TRUE(is_empty(staging_));
  options_.delivery.scratch = scratch_ / "absent";
  EXPECT_THAT(refusal(), EndsWith("[bad-scratch]"));
  options_.output = "s3://b/folder/";
  EXPECT_THAT(refusal(), EndsWith("[bad-url]"));
}

TEST_F(ToABucket, NoInputIsReplaced) {
  options_.split_max_tensors.reset();
  convert_model(options_);
  options_.source = options_.output;
  EXPECT_THAT(error_of([&] { convert_model(options_); }), EndsWith("[output-is-input]"));
}

TEST(MultipartUpload, SurvivesEachFaultAtEachRequestAndLeavesNoUploadBehind) {
  const Scratch scratch;
  const std::string bytes = "three parts, the last short";
  const io::File file = io::File::open_to_read(scratch.write("file", bytes));
  MockBucket server;
  const io::s3::Bucket bucket("b");
  const auto upload_and_copy = [&] {
    server.objects.clear();
    server.requests = 0;
    io::s3::upload_file(bucket, "one", file, {{"id", "1"}}, {.least_part_bytes = 10});
    EXPECT_TRUE(server.uploads.empty());
    io::s3::copy_object(bucket, bucket.head("one").value_or(io::s3::Object()), "two", 10);
    EXPECT_EQ(server.contents(), (MockBucket::Contents{{"one", bytes}, {"two", bytes}}));
    EXPECT_EQ(server.objects["two"].metadata, server.objects["one"].metadata);
    server.uploads.clear();
  };
  upload_and_copy();
  for (size_t at = 0, count = server.requests; at < count; ++at) {
    for (const BucketFault fault : {BucketFault::refused, BucketFault::lost_answer, BucketFault::error_inside}) {
      server.fault = [=](size_t number, const std::string&) { return number == at ? fault : BucketFault::none; };
      EXPECT_EQ(error_of(upload_and_copy), "") << at;
    }
  }
  server.fault = [](size_t number, const std::string&) {
    return number == 2 ? BucketFault::denied : BucketFault::none;
  };
  EXPECT_THAT(error_of(upload_and_copy), EndsWith("[no-access]"));
  EXPECT_TRUE(server.objects.empty() && server.uploads.empty());
  EXPECT_EQ(io::s3::part_size_for(1'000'000'000'001, 16 << 20), 100'000'001);
}

}  // namespace
}  // namespace togguf::test
