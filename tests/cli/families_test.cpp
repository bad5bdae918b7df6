#include <gmock/gmock.h>

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "io/os/file.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

TEST(FamiliesCommand, PrintsALineForEachFamily) {
  const Outcome outcome = run_togguf({"families"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::ContainsRegex("\nQwen3-MoE +moe +9222 +qwen3moe +Qwen3MoeForCausalLM\n"));
  EXPECT_THAT(outcome.out, testing::HasSubstr(" DeepseekOCRForCausalLM*\n"));
}

TEST(FamiliesCommand, HasTheSameFamiliesInItsTableAndItsJson) {
  const std::vector<std::string> lines = split(run_togguf({"families"}).out, '\n');
  size_t line = 0;
  for (const Json& family : Json::parse(run_togguf({"families", "--json"}).out, "").at("families").elements()) {
    EXPECT_THAT(lines.at(++line), testing::StartsWith(family.get<std::string>("name") + "  "));
    EXPECT_THAT(lines.at(line), testing::HasSubstr(family.get<std::string>("gguf_architecture")));
    EXPECT_THAT(lines.at(line), testing::HasSubstr(fmt::format(" {} ", family.get<uint32_t>("oldest_llama_cpp"))));
    EXPECT_EQ(std::ranges::count(lines.at(line), '*'), std::ssize(family.at("uncompared").elements()));
  }
  EXPECT_GT(line, 40U);
}

TEST(UnknownCheckpoint, IsRefusedWithTheTwoCommandsThatQuantizeIt) {
  const Scratch folder;
  io::replace_file(folder / "config.json", R"({"architectures": ["WombatForCausalLM"]})");
  const Outcome outcome = run_togguf({"convert", folder.path(), "--dry-run"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("Wombat.*convert_hf_to_gguf.py .*--outtype bf16.*togguf convert"));
}

}  // namespace
}  // namespace togguf::test
