#include <gmock/gmock.h>

#include "base/json.h"
#include "base/text.h"
#include "tests/cli/run_togguf.h"

namespace togguf::test {
namespace {

TEST(FamiliesCommand, PrintsALineForEachFamily) {
  const Outcome outcome = run_togguf({"families"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::ContainsRegex("\nQwen3-MoE +moe +qwen3moe +Qwen3MoeForCausalLM\n"));
}

TEST(FamiliesCommand, HasTheSameFamiliesInItsTableAndItsJson) {
  const std::vector<std::string> lines = split(run_togguf({"families"}).out, '\n');
  size_t line = 0;
  for (const Json& family : Json::parse(run_togguf({"families", "--json"}).out, "").at("families").elements()) {
    EXPECT_THAT(lines.at(++line), testing::StartsWith(family.get<std::string>("name") + "  "));
    EXPECT_THAT(lines.at(line), testing::HasSubstr(family.get<std::string>("gguf_architecture")));
  }
  EXPECT_GT(line, 40U);
}

}  // namespace
}  // namespace togguf::test
