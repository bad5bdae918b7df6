#include <gmock/gmock.h>

#include "base/json.h"
#include "base/text.h"
#include "tests/cli/run_togguf.h"
#include "tests/support/scratch.h"

namespace togguf::test {
namespace {

TEST(FamiliesCommand, PrintsALineForEachFamily) {
  const Outcome outcome = run_togguf({"families"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, testing::ContainsRegex("\nQwen3-MoE +moe +qwen3moe +Qwen3MoeForCausalLM\n"));
}

TEST(FamiliesCommand, ListsExactlyWhatTheDocsDo) {
  std::string table = "| Family | Kind | GGUF | Architectures in config.json |\n| --- | --- | --- | --- |\n";
  for (const Json& family : Json::parse(run_togguf({"families", "--json"}).out, "").at("families").elements()) {
    table += fmt::format("| {} | {} | `{}` | `{}` |\n", family.get<std::string>("name"),
                         family.get<std::string>("kind"), family.get<std::string>("gguf_architecture"),
                         join(family.get<std::vector<std::string>>("architectures"), "`, `"));
  }
  // A compiler cache makes __FILE__ relative to the build folder.
  const Path build = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
  const Path docs = (build / __FILE__).parent_path() / "../../docs/families.md";
  EXPECT_TRUE(contents(docs).find(table + "\n") != std::string::npos) << "docs/families.md should have this table:\n"
                                                                      << table;
}

}  // namespace
}  // namespace togguf::test
