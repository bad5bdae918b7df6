#include "pipeline/run.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>

#include "base/sha256.h"
#include "io/os/lock.h"
#include "pipeline/output/checksums.h"
#include "pipeline/output/journal.h"
#include "pipeline/plan/parts.h"
#include "quant/codec.h"
#include "tests/support/sample_gguf.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string tensor_bytes(const io::GgufFile& gguf, const io::GgufTensor& tensor) {
  const io::ByteRange range = gguf.bytes_of(tensor);
  return io::File::open_to_read(range.file->path).read_at(range.offset, range.size);
}

std::map<std::string, std::string> model_tensors(const Path& path) {
  std::map<std::string, std::string> tensors;
  for (const io::GgufFile& gguf : io::read_gguf_splits(path)) {
    for (const io::GgufTensor& tensor : gguf.tensors) tensors[tensor.name] = tensor_bytes(gguf, tensor);
  }
  return tensors;
}

class Conversion : public testing::Test {
 protected:
  Conversion() { write_sample_gguf(source_, 6); }

  pipeline::Request request(const std::string& output, std::vector<std::string> types = {"q8_0"}) const {
    return {source_, folder_ / output, std::move(types)};
  }
  static pipeline::RunReport run(const pipeline::Request& request, const pipeline::StreamOptions& options = {}) {
    return pipeline::run_plan(pipeline::make_plan(request), options);
  }
  void set_first_weight(std::string_view bf16) const {
    io::File(source_, O_WRONLY).write_at(io::read_gguf(source_).data_offset, bf16);
  }

  Scratch scratch_;
  Scratch folder_;
  Path source_ = scratch_ / "source.gguf";
};

TEST_F(Conversion, EachTensorEqualsItsSourceQuantizedInOneCall) {
  write_sample_gguf(source_, 2, /*vocabulary=*/9001);  // more than one job
  run(request("out.gguf", {"q4_k_m"}));
  const auto source = model_tensors(source_);
  const io::GgufFile output = io::read_gguf(folder_ / "out.gguf");
  ASSERT_EQ(output.tensors.size(), source.size());
  for (const io::GgufTensor& tensor : output.tensors) {
    std::vector<float> weights(element_count(tensor.shape));
    const auto* stored = reinterpret_cast<const std::byte*>(source.at(tensor.name).data());
    quant::dequantize(TensorType::BF16, stored, weights.size(), weights.data());
    std::string expected(tensor.bytes(), '\0');
    const size_t length = row_length(tensor.shape);
    quant::quantize(tensor.type, {weights.data(), weights.size() / length, length},
                    reinterpret_cast<std::byte*>(expected.data()));
    EXPECT_TRUE(tensor_bytes(output, tensor) == expected) << tensor.name;
  }
  EXPECT_THAT(names_in(folder_.path()), ElementsAre("out.gguf"));
}

TEST_F(Conversion, ThreadsMemoryAndIoModeChangeNoByte) {
  write_sample_gguf(source_, 6, /*vocabulary=*/9001);  // two jobs, each of many strips
  const pipeline::RunReport report = run(request("first.gguf"));
  const std::string expected = contents(folder_ / "first.gguf");
  EXPECT_EQ(report.bytes_written, expected.size());
  for (const IoMode io : {IoMode::mmap, IoMode::direct, IoMode::sync}) {
    for (const auto& [threads, memory] : {std::pair{1U, 1U << 30}, {7U, 1U}, {3U, 1U << 30}}) {
      EXPECT_EQ(run(request("out.gguf"), {threads, memory, io}).stream.bytes_read, report.stream.bytes_read);
      EXPECT_TRUE(contents(folder_ / "out.gguf") == expected);
    }
  }
}

TEST_F(Conversion, TheRingIsUsedWhereTheKernelAllowsIt) {
  io_uring_params parameters = {};
  const auto ring = static_cast<int>(syscall(SYS_io_uring_setup, 256, &parameters));
  if (ring < 0) GTEST_SKIP() << "io_uring is denied here";
  close(ring);
  for (const IoMode io : {IoMode::automatic, IoMode::mmap, IoMode::direct, IoMode::sync}) {
    EXPECT_EQ(run(request("out.gguf"), {.io = io}).stream.used_ring, io != IoMode::sync);
  }
}

TEST_F(Conversion, ALadderReadsOnceAndEqualsSeparateRuns) {
  const uint64_t read = run(request("ladder-{type}.gguf", {"q4_k_m", "q6_k", "bf16"})).stream.bytes_read;
  for (const std::string type : {"Q4_K_M", "Q6_K", "BF16"}) {
    EXPECT_EQ(run(request("alone.gguf", {type})).stream.bytes_read, read);
    EXPECT_TRUE(contents(folder_ / "alone.gguf") == contents(folder_ / ("ladder-" + type + ".gguf"))) << type;
  }
  EXPECT_THROW(run(request("one.gguf", {"q8_0", "q6_k"})), UsageError);
  EXPECT_THROW(run(request("{type}.gguf", {"q4_k", "q4_k_m"})), UsageError);
}

TEST_F(Conversion, NoSplitExceedsTheSizeUnlessItsOneTensorDoes) {
  run(request("whole.gguf"));
  const auto expected = model_tensors(folder_ / "whole.gguf");
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    pipeline::Request split = request(fmt::format("split{}.gguf", round));
    split.splits = {.max_size = 5000 + random() % 40'000, .metadata_only_first = round % 2 == 1};
    const pipeline::Plan plan = pipeline::make_plan(split);
    bool oversized = false;
    for (const pipeline::PlannedFile& file : plan.files) {
      if (file.size <= *split.splits.max_size) continue;
      oversized = true;
      EXPECT_EQ(file.end_tensor - file.first_tensor, 1);
    }
    EXPECT_EQ(plan.notices.size(), oversized ? 1 : 0);
    EXPECT_TRUE(!split.splits.metadata_only_first || plan.files[0].end_tensor == 0);
    if (round >= 4) continue;
    pipeline::run_plan(plan, {});
    for (const pipeline::PlannedFile& file : plan.files) EXPECT_EQ(std::filesystem::file_size(file.path), file.size);
    EXPECT_TRUE(model_tensors(plan.files[0].path) == expected);
  }
}

TEST_F(Conversion, PartsOfALadderTogetherEqualOneProcessAndAFinishedPartDoesNothing) {
  pipeline::Request split = request("{type}.gguf", {"q8_0", "q4_k_m"});
  split.splits.max_tensors = 2;
  const pipeline::Plan plan = pipeline::make_plan(split);
  const uint64_t whole_read = pipeline::run_plan(plan, {}).stream.bytes_read;
  std::vector<std::string> expected;
  for (const pipeline::PlannedFile& file : plan.files) {
    expected.push_back(contents(file.path));
    std::filesystem::remove(file.path);
  }
  for (const pipeline::Share& share : pipeline::deal_files(plan, 3)) {
    EXPECT_EQ(pipeline::run_plan(plan, share.files, {}).stream.bytes_read, share.bytes_read);
    EXPECT_LT(share.bytes_read, whole_read);
    const pipeline::RunReport again = pipeline::run_plan(plan, share.files, {});
    EXPECT_EQ(again.stream.bytes_read + again.bytes_written, 0);
    EXPECT_EQ(again.bytes_resumed, share.bytes_written);
  }
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(contents(plan.files[i].path) == expected[i]) << i;
  EXPECT_EQ(names_in(folder_.path()).size(), plan.files.size());
}

TEST_F(Conversion, FinishedSplitsOfOtherWeightsAreWrittenAgainEvenIfThoseAreOlder) {
  pipeline::Request split = request("out.gguf");
  split.splits.max_tensors = 5;
  run(split);
  const auto time = std::filesystem::last_write_time(source_);
  write_sample_gguf(source_, 6, 37, /*seed=*/2);
  std::filesystem::last_write_time(source_, time);
  const std::string older_split = contents(folder_ / "out-00002-of-00003.gguf");
  EXPECT_EQ(run(split).bytes_resumed, 0);

  const Path mixed_in = folder_.write("out-00002-of-00003.gguf", older_split);
  EXPECT_THAT(error_of([&] { run({mixed_in, folder_ / "joined.gguf"}); }), HasSubstr("comes from another run"));
}

TEST_F(Conversion, ChecksumsListEverySplitAsSha256sumDoes) {
  pipeline::Request split = request("a\\b.gguf");
  split.splits.max_tensors = 7;
  const pipeline::Plan plan = pipeline::make_plan(split);
  pipeline::run_plan(plan, {});
  EXPECT_THAT(pipeline::write_checksums(plan, std::vector<size_t>{0, 1}, "", {}),
              ElementsAre(folder_ / "a\\b.gguf.sha256"));
  EXPECT_EQ(contents(folder_ / "a\\b.gguf.sha256"),
            "\\" + sha256(contents(plan.files[0].path)) + "  a\\\\b-00001-of-00002.gguf\n\\" +
                sha256(contents(plan.files[1].path)) + "  a\\\\b-00002-of-00002.gguf\n");
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST_F(Conversion, WeightsThatATypeCannotHoldAreRefusedByNameAndLeaveNothing) {
  for (const auto& [bits, type] : {std::pair{"\xC0\x7F", "q8_0"}, {"\x80\xFF", "q4_k_m"}, {"\xC3\xC7", "f16"}}) {
    set_first_weight(bits);
    const pipeline::Request refused = request("out.gguf", {type});
    EXPECT_THAT(error_of([&] { run(refused); }),
                testing::AllOf(HasSubstr("token_embd.weight holds"), HasSubstr("[unfit-weights]")));
    EXPECT_THAT(names_in(folder_.path()), ElementsAre());
  }
  pipeline::Request way_out = request("out.gguf", {"f16"});
  way_out.recipe.tensor_types = {{"^token_embd.weight$", TensorType::BF16}};
  EXPECT_EQ(error_of([&] { run(way_out); }), "");
}

TEST_F(Conversion, WeightsThatWouldSaturateAnEightBitFloatAreRefused) {
  set_first_weight("\x80\x45");  // 4096
  for (const TensorType type : {TensorType::F8_E4M3, TensorType::NVFP4}) {
    pipeline::Request refused = request("out.gguf", {"q8_0"});
    refused.recipe.token_embedding_type = type;
    EXPECT_THAT(error_of([&] { run(refused); }), HasSubstr("holds 4096, which " + std::string(name_of(type))));
  }
}

TEST_F(Conversion, ASourceThatShrinksDuringTheRunIsAnErrorInEveryIoMode) {
  for (const IoMode io : {IoMode::mmap, IoMode::direct, IoMode::sync}) {
    write_sample_gguf(source_, 6);
    const auto shrink = [this](uint64_t, uint64_t) { std::filesystem::resize_file(source_, 5000); };
    EXPECT_THAT(error_of([&] { run(request("out.gguf"), {.io = io, .on_progress = shrink}); }),
                HasSubstr("source.gguf: had"));
    EXPECT_THAT(names_in(folder_.path()), ElementsAre());
  }
}

TEST_F(Conversion, AStopRequestEndsTheRunWithoutAnOutput) {
  const std::atomic<bool> stop = true;
  EXPECT_THROW(run(request("out.gguf"), {.stop = &stop}), Interrupted);
  EXPECT_THAT(names_in(folder_.path()), ElementsAre());
}

TEST_F(Conversion, ASecondRunOnTheSameOutputIsRefused) {
  const io::Lock other_run(folder_ / "out.gguf");
  EXPECT_THAT(error_of([&] { run(request("out.gguf")); }), HasSubstr("another togguf"));
}

TEST_F(Conversion, TooLittleDiskIsRefusedBeforeAnyWork) {
  pipeline::Plan plan = pipeline::make_plan(request("out.gguf"));
  plan.files[0].size = uint64_t{1} << 59;
  EXPECT_THAT(error_of([&] { pipeline::run_plan(plan, {}); }), HasSubstr("needs 576 PB of disk space"));
  EXPECT_THAT(names_in(folder_.path()), ElementsAre());
}

TEST(Parts, TakeEveryFileOnceAndNoneHasMuchMoreThanTheMean) {
  std::mt19937 random(9);
  for (int round = 0; round < 20; ++round) {
    pipeline::Plan plan;
    uint64_t total = 0;
    for (size_t i = 0, count = 64 + random() % 100; i < count; ++i) {
      total += plan.files.emplace_back(pipeline::PlannedFile{.size = 2000 + random() % 3000}).size;
    }
    std::multiset<size_t> dealt;
    for (const pipeline::Share& share : pipeline::deal_files(plan, 16)) {
      EXPECT_LT(share.bytes_written, 1.1 * total / 16);
      dealt.insert(share.files.begin(), share.files.end());
    }
    EXPECT_EQ(dealt.size(), plan.files.size());
    EXPECT_EQ(std::set(dealt.begin(), dealt.end()).size(), plan.files.size());
  }
}

TEST(Journal, HoldsExactlyTheBytesAddedAndIsRefusedOnceDamaged) {
  std::mt19937 random(5);
  for (int round = 0; round < 50; ++round) {
    pipeline::ByteSet set;
    std::vector<bool> expected(110);
    for (int i = 0; i < 12; ++i) {
      const size_t first = random() % 100;
      const size_t end = first + 1 + random() % 9;
      set.add(first, end);
      std::fill(expected.begin() + first, expected.begin() + end, true);
    }
    for (size_t i = 0; i + 1 < expected.size(); ++i) ASSERT_EQ(set.covers(i, i + 2), expected[i] && expected[i + 1]);
    EXPECT_EQ(set.count_in(0, 50), std::count(expected.begin(), expected.begin() + 50, true));
    EXPECT_EQ(set.touches(50, 53), expected[50] || expected[51] || expected[52]);

    pipeline::Journal journal = {.fingerprint = "a", .stamp = "b", .place = "c", .written = set, .digest = ~random()};
    if (round % 2 == 1) journal.sealed_ns = 25 - round;
    std::string text = pipeline::encode_journal(journal);
    EXPECT_EQ(pipeline::decode_journal(text), journal);
    text[random() % text.size()] ^= 1;
    EXPECT_EQ(pipeline::decode_journal(text), std::nullopt);
  }
}

}  // namespace
}  // namespace togguf::test
