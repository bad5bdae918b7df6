#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include <array>
#include <random>
#include <thread>

#include "base/sha256.h"
#include "pipeline/output/checksums.h"
#include "pipeline/output/flush_pace.h"
#include "pipeline/output/leftovers.h"
#include "pipeline/plan/fingerprint.h"
#include "pipeline/plan/parts.h"
#include "pipeline/run.h"
#include "tests/support/sample_gguf.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

auto noticed(const std::string& code, const std::string& words) {
  return testing::AllOf(testing::Field(&Notice::code, code), testing::Field(&Notice::text, HasSubstr(words)));
}

class EarlierWork : public testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  EarlierWork() { write_sample_gguf(source_, 6); }

  pipeline::Plan plan_into(const Path& folder, uint64_t tensors = 3) const {
    pipeline::Request request = {source_, folder / "out.gguf", {"f16"}};
    if (tensors > 0) request.splits.max_tensors = tensors;
    return pipeline::make_plan(request);
  }
  pipeline::Plan plan() const { return plan_into(folder_.path()); }
  pipeline::RunReport run() const { return pipeline::run_plan(plan(), {}); }
  pipeline::RunReport run_part(size_t part, size_t count) const {
    return pipeline::run_plan(plan(), pipeline::deal_files(plan(), count)[part].files, {});
  }

  static Files outputs_in(const Path& folder) {
    Files files;
    for (const std::string& name : names_in(folder)) {
      if (name.ends_with(".gguf")) files[name] = contents(folder / name);
    }
    return files;
  }
  Files outputs() const { return outputs_in(folder_.path()); }
  Files fresh_outputs(uint64_t tensors = 3) const {
    const Scratch elsewhere;
    pipeline::run_plan(plan_into(elsewhere.path(), tensors), {});
    return outputs_in(elsewhere.path());
  }

  // One weight that no sample covers changes in place. The size, the inode and the time stay.
  void repair(size_t tensor) const {
    const io::GgufFile gguf = io::read_gguf(source_);
    const auto time = std::filesystem::last_write_time(source_);
    const io::File file(source_, O_RDWR);
    const uint64_t offset = gguf.bytes_of(gguf.tensors[tensor]).offset + 2;
    file.write_at(offset, std::string(1, static_cast<char>(file.read_at(offset, 1)[0] ^ 1)));
    do {
      std::filesystem::last_write_time(source_, time);
    } while (!gguf.file->was_touched());
  }
  void stage_again(const Path& name) {
    std::filesystem::copy_file(source_, scratch_ / "staged");
    std::filesystem::rename(scratch_ / "staged", source_ = scratch_ / name);
  }

  Scratch scratch_;
  Scratch folder_;
  Path source_ = scratch_ / "source.gguf";
};

TEST_F(EarlierWork, OneChangedWeightAnywhereRedoesItsSplitAloneAndSaysWhy) {
  const uint64_t all = run().bytes_written;
  for (const size_t tensor : {0, 5, 12}) {
    repair(tensor);
    const pipeline::RunReport again = run();
    EXPECT_TRUE(outputs() == fresh_outputs());
    EXPECT_EQ(again.bytes_resumed, all - plan().files[tensor / 3].size);
    EXPECT_THAT(again.notices, ElementsAre(noticed(
                                   "work-redone", ".gguf: an earlier run's work was done again, because the weights")));
  }
}

TEST_F(EarlierWork, ASourceThatIsStagedAgainKeepsItsSplitsAndIsReadOnce) {
  const uint64_t all = run().bytes_written;
  stage_again("source.gguf");
  const pipeline::RunReport checked = run();
  EXPECT_EQ(checked.bytes_resumed, all);
  EXPECT_GT(checked.stream.bytes_read, 0);
  EXPECT_THAT(checked.notices, IsEmpty());
  EXPECT_EQ(run().stream.bytes_read, 0);
}

TEST_F(EarlierWork, ATasksDigestCoversEveryByteHoweverTheTaskIsSharedOut) {
  write_sample_gguf(source_, 1, /*vocabulary=*/301);
  const pipeline::Plan planned = plan();
  const pipeline::Job job = pipeline::cut_jobs(std::array{&planned.tensors[0].view})[0];
  std::vector<std::byte> bytes(pipeline::job_ranges(job)[0].size);
  std::mt19937 random(6);
  const auto digest = [&] {
    const std::array<const std::byte*, 1> reads = {bytes.data()};
    pipeline::TaskDigests digests(planned, job, reads);
    for (uint64_t first = 0, count = 0; first < job[0].count; first += count) {
      count = std::min<uint64_t>(1 + random() % 20'000, job[0].count - first);
      digests.add_share(0, first, count);
    }
    return digests.of(0);
  };
  const uint64_t original = digest();
  for (size_t round = 0; round < 100; ++round) {
    std::byte& changed = bytes[round == 0 ? 0 : round == 1 ? bytes.size() - 1 : random() % bytes.size()];
    changed ^= std::byte{1};
    EXPECT_NE(digest(), original);
    changed ^= std::byte{1};
    EXPECT_EQ(digest(), original);
  }
}

TEST_F(EarlierWork, ASplitThatWasWrittenToIsMadeAgain) {
  run();
  const pipeline::PlannedFile file = plan().files[1];
  const auto time = std::filesystem::last_write_time(file.path);
  io::File(file.path, O_WRONLY).write_at(file.size - 100, "damage");
  std::filesystem::last_write_time(file.path, time + std::chrono::seconds(1));
  EXPECT_THAT(run().notices, ElementsAre(noticed("work-redone", "copied or changed")));
  EXPECT_TRUE(outputs() == fresh_outputs());
}

TEST_F(EarlierWork, ASourceRewrittenDuringTheRunWithItsOldTimeIsAnErrorButChmodIsNot) {
  const pipeline::Plan first = plan_into(folder_.path(), 0);
  bool is_done = false;
  const auto change_mode = [&](uint64_t, uint64_t) {
    while (!first.inputs[0]->was_touched()) std::filesystem::permissions(source_, std::filesystem::perms::owner_all);
  };
  pipeline::run_plan(first, {.on_progress = change_mode});
  const Files older = outputs();
  EXPECT_TRUE(older == fresh_outputs(0));

  // One job at a time, and slowly enough that progress is reported after each.
  const auto rewrite = [&](uint64_t done, uint64_t) {
    if (!is_done && done > 0) repair(0);
    is_done = done > 0;
    if (!is_done) std::this_thread::sleep_for(std::chrono::milliseconds(110));
  };
  EXPECT_THAT(
      error_of([&] { pipeline::run_plan(plan_into(folder_.path(), 0), {.memory = 1, .on_progress = rewrite}); }),
      HasSubstr("source.gguf: was modified during the run"));
  EXPECT_TRUE(outputs() == older);
  EXPECT_THAT(names_in(folder_.path()), ElementsAre("out.gguf"));
}

TEST_F(EarlierWork, TimesThatAnImageMadeUpAreNoEvidence) {
  pipeline::Plan made_up = plan();
  EXPECT_EQ(pipeline::source_stamp(made_up, 0).is_reliable, made_up.inputs[0]->changed_ns % 1'000'000'000 != 0);
  auto& input = const_cast<io::SourceFile&>(*made_up.inputs[0]);
  input.modified_ns = input.changed_ns = 1'000'000'000;
  EXPECT_FALSE(pipeline::source_stamp(made_up, 0).is_reliable);
}

TEST_F(EarlierWork, ACodecThatWritesOtherBytesChangesTheFingerprintOnlyWhereItIsUsed) {
  const pipeline::Quantizer retuned = [](TensorType type, const quant::Rows& rows, std::byte* out) {
    quant::quantize(type, rows, out);
    if (type == TensorType::Q8_0) out[5] ^= std::byte{1};
  };
  const pipeline::Plan ladder = pipeline::make_plan({source_, folder_ / "{type}.gguf", {"q8_0", "f16"}});
  EXPECT_NE(pipeline::resume_fingerprint(ladder, 0, retuned), pipeline::resume_fingerprint(ladder, 0));
  EXPECT_EQ(pipeline::resume_fingerprint(ladder, 1, retuned), pipeline::resume_fingerprint(ladder, 1));
}

TEST_F(EarlierWork, ThePlanIdIsEqualForACopyAndDiffersForOneOtherExpert) {
  const std::string header = plan().files[1].header;
  stage_again("copy.gguf");
  EXPECT_EQ(plan().files[1].header, header);

  const auto id_with_last_expert = [&](size_t expert) {
    pipeline::Plan stacked = plan();
    const std::vector<pipeline::PlannedTensor> tensors = stacked.tensors;
    stacked.tensors = {{.name = "experts", .view = View::stack({tensors[2].view, tensors[expert].view})}};
    return pipeline::content_id(stacked);
  };
  EXPECT_NE(id_with_last_expert(4), id_with_last_expert(6));
}

TEST_F(EarlierWork, AFailedRunLeavesTheOlderSetAsItWas) {
  run();
  const Files older = outputs();
  write_sample_gguf(source_, 6, 37, /*seed=*/2);
  io::File(source_, O_WRONLY).write_at(std::filesystem::file_size(source_) - 2, "\xC3\xC7");  // too large for F16
  EXPECT_THAT(error_of([&] { pipeline::run_plan(plan(), {.threads = 1, .memory = 1}); }), HasSubstr("cannot store"));
  EXPECT_TRUE(outputs() == older);
  EXPECT_EQ(names_in(folder_.path()).size(), older.size());
}

TEST_F(EarlierWork, PartsInAnyOrderKeepTheOlderSetUntilTheLastHasFinished) {
  std::mt19937 random(4);
  run();
  for (uint32_t round = 0; round < 6; ++round) {
    SCOPED_TRACE(round);
    const Files older = outputs();
    if (round % 2 == 0) write_sample_gguf(source_, 6, 37, /*seed=*/2 + round);
    for (size_t tensor = 0; round % 2 == 1 && tensor < 13; ++tensor) repair(tensor);
    std::array<size_t, 3> order = {0, 1, 2};
    std::ranges::shuffle(order, random);
    for (const size_t part : {order[0], order[1], order[0]}) {
      if (round >= 4) stage_again(fmt::format("node-{}.gguf", part));
      EXPECT_THAT(run_part(part, 3).notices, testing::Contains(noticed("splits-waiting", "other parts")));
      EXPECT_TRUE(outputs() == older);
    }
    EXPECT_THAT(run_part(order[2], 3).waiting_files, IsEmpty());
    EXPECT_TRUE(outputs() == fresh_outputs());
  }
}

TEST_F(EarlierWork, APartNeverCompletesASetThatAnotherBeganWithOtherWeights) {
  run_part(0, 2);
  repair(0);
  EXPECT_THAT(run_part(1, 2).waiting_files, testing::SizeIs(1));
  EXPECT_EQ(outputs().size(), plan().files.size() - 1);
  run_part(0, 2);
  EXPECT_TRUE(outputs() == fresh_outputs());
}

TEST_F(EarlierWork, FreshPartsWithTheirOwnCopiesReadOnlyTheirShares) {
  for (size_t part = 0; part < 2; ++part) {
    stage_again(fmt::format("node-{}.gguf", part));
    EXPECT_EQ(run_part(part, 2).stream.bytes_read, pipeline::deal_files(plan(), 2)[part].bytes_read);
  }
  EXPECT_TRUE(outputs() == fresh_outputs());
}

TEST_F(EarlierWork, AChecksumListIsOfTheNewFilesEvenIfTheOldListIsNewer) {
  const std::vector<size_t> first = pipeline::deal_files(plan(), 2)[0].files;
  run();
  const Path list = pipeline::write_checksums(plan(), first, "part-1-of-2", {})[0];
  std::filesystem::last_write_time(list, std::filesystem::last_write_time(list) + std::chrono::hours(1));
  write_sample_gguf(source_, 6, 37, /*seed=*/2);
  run_part(0, 2);
  EXPECT_THAT(pipeline::name_stale_checksums(plan(), first, {}), ElementsAre(noticed("stale-checksum", "part-1-of-2")));
  EXPECT_THAT(
      pipeline::name_stale_checksums(plan(), first, pipeline::write_checksums(plan(), first, "part-1-of-2", {})),
      IsEmpty());
  run_part(1, 2);
  EXPECT_THAT(contents(list), HasSubstr(sha256(contents(plan().files[first[0]].path))));
  EXPECT_THAT(pipeline::name_stale_checksums(plan(), pipeline::deal_files(plan(), 2)[1].files, {}), IsEmpty());
}

TEST_F(EarlierWork, LeftoversOfAnotherCountAreNamedAndSpared) {
  run();
  folder_.write("out-b-00001-of-00002.gguf", "another model's");
  const auto notices_for = [&](uint64_t tensors) {
    return pipeline::run_plan(plan_into(folder_.path(), tensors), {}).notices;
  };
  EXPECT_THAT(notices_for(0), ElementsAre(noticed("leftover-outputs", "left out-00001-of-00005.gguf, ")));
  EXPECT_THAT(notices_for(3), ElementsAre(noticed("leftover-outputs", "left out.gguf;")));
  EXPECT_EQ(outputs().size(), 7);
}

TEST(FlushPace, ThePauseGrowsWithALastingCostButNotWithOneSlowFlush) {
  using Seconds = pipeline::FlushPace::Seconds;
  pipeline::FlushPace pace;
  pace.rest_after(Seconds(0.02));
  EXPECT_LT(pace.rest_after(Seconds(0.02)).count(), 0.01);
  EXPECT_LT(pace.rest_after(Seconds(60)).count(), 0.01);
  EXPECT_GE(pace.rest_after(Seconds(60)).count(), 500);
}

}  // namespace
}  // namespace togguf::test
