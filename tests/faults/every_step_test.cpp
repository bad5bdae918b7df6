#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "pipeline/run.h"
#include "tests/faults/faulty_disk.h"
#include "tests/support/sample_gguf.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

struct Scenario {
  std::string name;
  Fault fault;
  IoMode io;
};

class EveryIoStep : public testing::TestWithParam<Scenario> {
 protected:
  EveryIoStep() { write_sample_gguf(scratch_ / "source.gguf"); }

  pipeline::RunReport convert(const std::string& type) const {
    const pipeline::Request request = {scratch_ / "source.gguf", folder_ / "out.gguf", {type}};
    const pipeline::Plan plan = pipeline::make_plan(request);
    std::vector<size_t> files(plan.files.size());
    std::iota(files.begin(), files.end(), 0);
    // So little memory that one job runs at a time, and journals fall between them.
    return pipeline::run_plan(plan, files, {.threads = 1, .memory = 1, .io = GetParam().io},
                              {.journal_interval = std::chrono::milliseconds(1)});
  }

  FolderImage undisturbed(const std::string& type) const {
    restore(folder_, {});
    convert(type);
    return image_of(folder_);
  }

  // Converts to F16 from `start` with the fault at each step in turn, and gives `check` every state that may follow.
  void for_each_outcome(const FolderImage& start, const std::function<void(const FolderImage&)>& check) const {
    const FolderImage expected = undisturbed("f16");
    std::set<FolderImage> seen;
    for (size_t step = 0; !HasFailure(); ++step) {
      SCOPED_TRACE(step);
      restore(folder_, start);
      std::optional<FaultyDisk> disk(std::in_place, folder_, GetParam().fault, step);
      const std::string error = error_of([&] { convert("f16"); });
      if (!disk->struck()) {
        EXPECT_GT(step, 20);
        return;
      }
      const std::vector<FolderImage> images = disk->after_power_cut();
      disk.reset();
      if (!error.empty()) {
        EXPECT_THAT(error, testing::StartsWith(scratch_.path().string()));
      }
      for (const FolderImage& image : images.empty() ? std::vector{image_of(folder_)} : images) {
        for (const auto& [name, bytes] : expected) {
          const bool is_whole = image.contains(name) && image.at(name) == bytes;
          const bool is_as_before = start.contains(name) ? image.at(name) == start.at(name) : !image.contains(name);
          EXPECT_TRUE(is_whole || (is_as_before && !error.empty())) << name << ": " << error;
        }
        if (seen.insert(image).second) check(image);
      }
    }
  }

  // Returns the bytes resumed.
  uint64_t expect_rerun_gives(const FolderImage& expected, const FolderImage& image, const std::string& type) const {
    restore(folder_, image);
    const uint64_t resumed = convert(type).bytes_resumed;
    EXPECT_TRUE(image_of(folder_) == expected) << testing::PrintToString(names_in(folder_));
    return resumed;
  }

  Scratch scratch_;
  Path folder_ = scratch_ / "out";
};

TEST_P(EveryIoStep, EndsInAClearErrorOrTheRightBytesAndARerunGivesThem) {
  const FolderImage expected = undisturbed("f16");
  FolderImage older = expected;
  for (auto& [name, bytes] : older) bytes = "an older output";
  uint64_t resumed = 0;
  for_each_outcome(older, [&](const FolderImage& image) { resumed += expect_rerun_gives(expected, image, "f16"); });
  if (GetParam().fault != Fault::short_transfer) {
    EXPECT_GT(resumed, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryIoStep,
                         testing::Values(Scenario{"FailureOnThreads", Fault::failure, IoMode::sync},
                                         Scenario{"FailureOnTheRing", Fault::failure, IoMode::direct},
                                         Scenario{"FailureWhenMapped", Fault::failure, IoMode::mmap},
                                         Scenario{"ShortTransferOnThreads", Fault::short_transfer, IoMode::sync},
                                         Scenario{"ShortTransferOnTheRing", Fault::short_transfer, IoMode::direct},
                                         Scenario{"PowerCutOnThreads", Fault::power_cut, IoMode::sync},
                                         Scenario{"PowerCutOnTheRing", Fault::power_cut, IoMode::direct}),
                         [](const auto& scenario) { return scenario.param.name; });

class OverAnEarlierRun : public EveryIoStep {
 protected:
  // What a run leaves that loses its power with some of its work journalled.
  FolderImage unfinished(const std::string& type) const {
    for (size_t step = 0; step < 1000; ++step) {
      restore(folder_, {});
      const FaultyDisk disk(folder_, Fault::power_cut, step);
      error_of([&] { convert(type); });
      if (disk.struck() && disk.after_power_cut()[0].contains("out.gguf.journal")) return disk.after_power_cut()[0];
    }
    throw Error("no run left a journal");
  }
};

TEST_P(OverAnEarlierRun, ResumingSurvivesAnotherFault) {
  const FolderImage expected = undisturbed("f16");
  for_each_outcome(unfinished("f16"), [&](const FolderImage& image) { expect_rerun_gives(expected, image, "f16"); });
}

// BF16 and F16 files have the same size and offsets.
TEST_P(OverAnEarlierRun, AJournalNeverVouchesForAnotherTypesBytes) {
  const FolderImage expected = undisturbed("bf16");
  for_each_outcome(unfinished("bf16"), [&](const FolderImage& image) { expect_rerun_gives(expected, image, "bf16"); });
}

TEST_P(OverAnEarlierRun, WhatCannotBeTrustedMeansACleanRestart) {
  const FolderImage expected = undisturbed("f16");
  const FolderImage left = unfinished("f16");
  const std::vector<void (*)(FolderImage&)> damages = {
      [](FolderImage& image) { image["out.gguf.journal"].pop_back(); },
      [](FolderImage& image) { image["out.gguf.journal"].insert(image["out.gguf.journal"].find("\nchecksum"), "0"); },
      [](FolderImage& image) { image.erase("out.gguf.partial"); },
      [](FolderImage& image) { image["out.gguf.partial"].resize(70'000); },
      [](FolderImage& image) { std::ranges::fill(image["out.gguf.partial"], '\0'); },
  };
  EXPECT_GT(expect_rerun_gives(expected, left, "f16"), 0);
  for (const auto damage : damages) {
    FolderImage image = left;
    damage(image);
    EXPECT_EQ(expect_rerun_gives(expected, image, "f16"), 0);
  }

  const auto time = std::filesystem::last_write_time(scratch_ / "source.gguf");
  write_sample_gguf(scratch_ / "source.gguf", 2, 37, /*seed=*/2);
  std::filesystem::last_write_time(scratch_ / "source.gguf", time);
  EXPECT_EQ(expect_rerun_gives(undisturbed("f16"), left, "f16"), 0);
}

// Among them are tensors of which only the edge, in a block shared with a neighbour, is on disk.
TEST_P(OverAnEarlierRun, ACopyOfTheSourceResumesAndOneOtherWeightInAnyTensorIsNeverKept) {
  const Path source = scratch_ / "source.gguf";
  const std::string original = contents(source);
  const FolderImage expected = undisturbed("f16");
  const FolderImage left = unfinished("f16");
  std::filesystem::rename(scratch_.write("copy", original), source);
  EXPECT_GT(expect_rerun_gives(expected, left, "f16"), 0);

  const io::GgufFile gguf = io::read_gguf(source);
  for (const io::GgufTensor& tensor : gguf.tensors) {
    for (const uint64_t offset : {gguf.bytes_of(tensor).offset, gguf.bytes_of(tensor).end() - 2}) {
      std::string repaired = original;
      repaired[offset] ^= 1;
      std::filesystem::rename(scratch_.write("copy", repaired), source);
      expect_rerun_gives(undisturbed("f16"), left, "f16");
    }
  }
}

TEST_P(OverAnEarlierRun, AFileSystemWithoutDirectIoFallocateOrLocksGivesTheSameBytes) {
  const FolderImage expected = undisturbed("f16");
  const FolderImage left = unfinished("f16");
  for (const int error : {EINVAL, EOPNOTSUPP, ENOSYS, 524}) {
    const PlainFileSystem plain(error);
    EXPECT_GT(expect_rerun_gives(expected, left, "f16"), 0);
    expect_rerun_gives(expected, {}, "f16");
  }
}

TEST(FailingRing, ALastingRefusalEndsTheRunWithAnError) {
  const Scratch scratch;
  write_sample_gguf(scratch / "source.gguf", 8);
  const pipeline::Plan plan = pipeline::make_plan({scratch / "source.gguf", scratch / "out.gguf"});
  if (!pipeline::run_plan(plan, {}).stream.used_ring) GTEST_SKIP() << "io_uring is denied here";
  for (const int calls : {1, 4}) {
    refuse_ring_after(calls);
    EXPECT_THAT(error_of([&] { pipeline::run_plan(plan, {.memory = 1, .io = IoMode::direct}); }),
                testing::HasSubstr("io_uring"));
  }
  refuse_ring_after(-1);
}

INSTANTIATE_TEST_SUITE_P(, OverAnEarlierRun, testing::Values(Scenario{"PowerCut", Fault::power_cut, IoMode::sync}),
                         [](const auto& scenario) { return scenario.param.name; });

}  // namespace
}  // namespace togguf::test
