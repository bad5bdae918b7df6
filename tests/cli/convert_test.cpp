#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/json.h"
#include "base/text.h"
#include "cli/command_line.h"
#include "cli/progress.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/sample_gguf.h"
#include "tests/support/scratch.h"
#include "togguf/convert.h"
#include "tools/synth/synth.h"

namespace togguf::test {
namespace {

TEST(Convert, ADryRunWritesNothingAndForetellsTheRealRun) {
  const Scratch scratch;
  tools::synthesize(scratch / "checkpoint", {.shape = "tiny"});
  std::vector<std::string> words = {"convert",  scratch / "checkpoint", "-o", scratch / "m.gguf", "--type", "Q4_K_M",
                                    "--dry-run"};
  EXPECT_THAT(run_togguf(words).out, testing::ContainsRegex("blk.0.ffn_up_exps.weight +\\[.*\\] +Q4_K "));
  words.emplace_back("--json");
  const auto planned = Json::parse(run_togguf(words).out, "dry run").at("parts").elements().at(0);
  EXPECT_THAT(names_in(scratch.path()), testing::ElementsAre("checkpoint"));

  std::erase(words, "--dry-run");
  const Outcome outcome = run_togguf(words);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::HasSubstr("The limit was"));
  const auto report = Json::parse(outcome.out, "run");
  EXPECT_EQ(report.get<uint64_t>("bytes_written"), std::filesystem::file_size(scratch / "m.gguf"));
  EXPECT_EQ(report.get<uint64_t>("bytes_written"), planned.get<uint64_t>("bytes_written"));
  EXPECT_EQ(report.get<uint64_t>("bytes_read"), planned.get<uint64_t>("bytes_read"));
  EXPECT_EQ(report.get<uint64_t>("bytes_resumed"), 0);
}

TEST(Convert, BadUsageExitsTwoAndBadInputOneEachNamingTheCause) {
  const std::vector<std::tuple<std::string, int, std::string>> cases = {
      {"transmute", 2, "no command 'transmute'"},
      {"convert x", 2, "-o OUT"},
      {"convert x -o y --frobnicate", 2, "--frobnicate"},
      {"convert x -o y --type q4_k_m,q9", 2, "there is no type 'q9'"},
      {"convert x -o y --threads 0", 2, "--threads"},
      {"convert x -o y --io fast", 2, "'fast'"},
      {"convert x -o y --part 1/2", 2, "--split-max-size"},
      {"convert x -o y --include-weights a", 2, "needs --imatrix"},
      {"convert x -o y --type q4_0 --type q8_0", 2, "--type: may be given only once"},
      {"convert x y -o z", 2, "not expected: y"},
      {"create m --store ", 2, "--store needs a folder"},
      {"convert /no/such/folder -o y", 1, "/no/such/folder"},
  };
  for (const auto& [words, status, cause] : cases) {
    const Outcome outcome = run_togguf(split(words, ' '));
    EXPECT_EQ(outcome.status, status) << words;
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_THAT(run_togguf({"convert", "--help"}).out, testing::HasSubstr("Examples:"));
  EXPECT_EQ(run_togguf({"help", "convert"}).out, run_togguf({"convert", "--help"}).out);
}

TEST(Sizes, AreDecimalForFilesAndBinaryForMemory) {
  EXPECT_EQ(cli::parse_file_size("48G"), 48'000'000'000);
  EXPECT_EQ(cli::parse_file_size("1.5mb"), 1'500'000);
  EXPECT_EQ(cli::parse_file_size("2GiB"), 2ULL << 30);
  EXPECT_EQ(cli::parse_memory_size("128M"), 128 << 20);
  for (const char* bad : {"", "G", "0", "-1G", "1X", "1,5G", "nan", "1e3", "9999999T"}) {
    EXPECT_THROW(cli::parse_file_size(bad), UsageError) << bad;
  }
}

TEST(Layers, AreAListOfNumbers) {
  EXPECT_THAT(cli::parse_layer_list("11,1, 5"), testing::ElementsAre(11, 1, 5));
  for (const char* text : {"", "1,", "-1", "1-3", "a"}) EXPECT_THROW(cli::parse_layer_list(text), UsageError) << text;
}

// "2/3", or the error.
std::string part_under(const std::string& environment, const std::string& text) {
  const std::vector<std::string> settings = split(replace_all(environment, "@", "SLURM_ARRAY_TASK_"), ' ');
  for (const std::string& setting : settings)
    setenv(split(setting, '=')[0].c_str(), split(setting, '=').back().c_str(), 1);
  Part part;
  const std::string error = error_of([&] { part = parse_part(text); });
  for (const std::string& setting : settings) unsetenv(split(setting, '=')[0].c_str());
  return error.empty() ? fmt::format("{}/{}", part.index + 1, part.count) : error;
}

TEST(Part, ComesFromTheSchedulerWhateverTheArraysFirstIndexAndStep) {
  EXPECT_EQ(part_under("", "2/3"), "2/3");
  EXPECT_EQ(part_under("@ID=0 @MIN=0 @MAX=3 @STEP=1 @COUNT=4 SLURM_PROCID=0 SLURM_NTASKS=1", "auto"), "1/4");
  EXPECT_EQ(part_under("@ID=15 @MIN=5 @MAX=15 @STEP=5 @COUNT=3", "auto"), "3/3");
  EXPECT_EQ(part_under("@ID=10 @MIN=5 @MAX=17 @STEP=5 @COUNT=3", "auto/3"), "2/3");
  EXPECT_EQ(part_under("@ID=2 @MIN=1 @MAX=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4", "auto"), "6/8");
  EXPECT_EQ(part_under("SLURM_PROCID=6 SLURM_NTASKS=8", "auto"), "7/8");
  EXPECT_EQ(part_under("JOB_COMPLETION_INDEX=0", "auto/16"), "1/16");
}

TEST(Part, IsRefusedWhenSomeSplitsWouldNeverBeWritten) {
  EXPECT_THAT(part_under("", "4/3"), testing::HasSubstr("no part 4 of 3"));
  EXPECT_THAT(part_under("", "0/3"), testing::HasSubstr("from 1"));
  EXPECT_THAT(part_under("", "auto"), testing::HasSubstr("needs a Slurm array"));
  EXPECT_THAT(part_under("@ID=2 @MIN=1 @MAX=5 @STEP=1 @COUNT=3", "auto"), testing::HasSubstr("not evenly spaced"));
  EXPECT_THAT(part_under("@ID=2 @MIN=1 @MAX=3", "auto/4"), testing::HasSubstr("started 3 tasks"));
  EXPECT_THAT(part_under("JOB_COMPLETION_INDEX=1", "auto"), testing::HasSubstr("auto/N"));
  EXPECT_THAT(part_under("SLURM_PROCID=0 SLURM_NTASKS=4", "auto"), testing::HasSubstr("start it with srun"));
  EXPECT_EQ(part_under("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4", "auto"), "1/4");
}

TEST(Terminal, NamesCannotDriveItOrForgeALine) {
  EXPECT_EQ(cli::printable("模型 \"é\" 🦙"), "模型 \"é\" 🦙");
  EXPECT_EQ(cli::printable(R"(blk\.1 "\n\"\)"), R"(blk\.1 "\n\"\)");
  EXPECT_EQ(cli::printable("a\033[2J\nb\xC2\x9B\xFF"), "a\\x1b[2J\\nb\\x9b\\xff");
}

void signal_twice(std::chrono::milliseconds pause) {
  cli::stop_on_signals();
  const std::atomic<bool>& stop = cli::stop_flag();
  std::raise(SIGTERM);
  std::this_thread::sleep_for(pause);
  std::raise(SIGTERM);
  std::_Exit(stop ? 0 : 1);
}

TEST(Signals, TwoAtOnceAskToStopAndALaterOneEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(signal_twice(std::chrono::milliseconds(0)), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(signal_twice(std::chrono::milliseconds(250)), testing::KilledBySignal(SIGTERM), "");
}

TEST(Progress, ShowsTheRateAndTheTimeLeft) {
  EXPECT_EQ(cli::describe_progress(100'000'000'000, 400'000'000'000, 50),
            " 25%  100 GB of 400 GB  2.00 GB/s  2 min 30 s left");
}

}  // namespace
}  // namespace togguf::test
