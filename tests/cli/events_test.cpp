#include <gmock/gmock.h>

#include <tuple>

#include "base/json.h"
#include "base/text.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/tiny_checkpoint.h"
#include "tools/bench/estimate.h"

namespace togguf::test {
namespace {

// Fails unless every line is an event.
std::vector<Json> events_in(const std::string& log) {
  std::vector<Json> events;
  for (const std::string& line : split(trim(log), '\n')) {
    EXPECT_THAT(events.emplace_back(Json::parse(line, "event")).get<std::string>("time"),
                testing::MatchesRegex("2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}\\.[0-9]{3}Z"));
  }
  return events;
}

using Monitoring = WithTinyCheckpoint;

TEST_F(Monitoring, EveryLineIsAnEventWhateverANameOrAProgramPrints) {
  const Path output = scratch_ / "two\nlines\xff.gguf";
  scratch_.write("two\nlines\xff-00001-of-00002.gguf", "");
  const Outcome outcome =
      run_togguf({"convert", model_, "-o", output, "--progress", "json", "--json", "--on-file", "echo"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_FALSE(Json::parse(outcome.out, "report").get<bool>("dry_run"));
  std::vector<std::string> names;
  for (const Json& event : events_in(outcome.err)) {
    if (names.emplace_back(event.get<std::string>("event")) != "file") continue;
    EXPECT_EQ(event.get<uint64_t>("bytes"), file_size(output));
    EXPECT_EQ(event.get<std::string>("output"), event.get<std::string>("path") + "\n");
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"step", "progress", "file", "notice", "message"}));
  EXPECT_EQ(names.back(), "done");
  EXPECT_THAT(run_togguf({"convert", model_, "-o", output_}).err, testing::Not(testing::HasSubstr("event")));
}

TEST_F(Monitoring, TheLastEventOfAFailureHasItsCodeAndWhetherToRetry) {
  const Path damaged = scratch_.write("damaged.gguf", "GGUF");
  const std::vector<std::tuple<std::vector<std::string>, int, std::string, bool>> cases = {
      {{"convert", "--frobnicate"}, 2, "bad-usage", false},
      {{"convert", model_, "-o", output_, "--type", "iq1_s"}, 1, "needs-imatrix", false},
      {{"convert", model_, "-o", output_, "--on-file", "false"}, 1, "on-file-failed", true},
      {{"llama-quantize", damaged, "q8_0"}, 1, "bad-input", false},
      {{"verify", damaged, "--no-runtime"}, 1, "check-failed", false}};
  for (auto [words, status, code, retry] : cases) {
    words.insert(words.end(), {"--progress", "json"});
    const Outcome outcome = run_togguf(words);
    EXPECT_EQ(outcome.status, status);
    const Json last = events_in(outcome.err).back();
    EXPECT_EQ(last.get<std::string>("code"), code);
    EXPECT_EQ(last.get<bool>("retry"), retry);
  }
}

TEST_F(Monitoring, ABenchOfAModelHasItsSizesAndLeavesNothing) {
  create_directory(scratch_ / "out");
  const Outcome outcome = run_togguf({"bench", model_, "-o", scratch_ / "out/m.gguf", "--type", "q8_0,bf16", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(is_empty(scratch_ / "out"));
  run_togguf({"convert", model_, "-o", output_, "--type", "bf16"});
  const Json estimate = Json::parse(outcome.out, "report").at("estimates").elements().at(1);
  EXPECT_EQ(estimate.get<uint64_t>("bytes_written"), file_size(output_));
  EXPECT_GT(estimate.get<double>("core_seconds"), 0);
}

TEST(Estimate, TheSlowestStageSetsTheTimeAndTheParts) {
  const EstimateReport rates = {
      .read_bytes_per_second = 1e9, .write_bytes_per_second = 1e9, .plan_seconds = 5, .stream = {.threads = 4}};
  TypeEstimate large = {.bytes_read = 700'000'000'000, .bytes_written = 400'000'000'000, .core_seconds = 14'000};
  tools::advise(large, rates, 2'100'000'000);
  EXPECT_EQ(std::tie(large.limit, large.seconds, large.useful_threads, large.parts, large.split_size),
            std::tuple("compute", 3505, 20U, 6U, 9'000'000'000U));
  // A tensor cannot span parts.
  tools::advise(large, rates, 150'000'000'000);
  EXPECT_EQ(large.parts, 3);
}

}  // namespace
}  // namespace togguf::test
