#include "togguf/families.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

void print_families_table(const std::vector<ModelFamily>& families) {
  std::vector<std::array<std::string, 4>> rows = {{"Family", "Kind", "GGUF", "Architectures in config.json"}};
  for (const ModelFamily& family : families) {
    rows.push_back({family.name, family.kind, family.gguf_architecture, join(family.architectures)});
  }
  std::array<size_t, 3> widths = {};
  for (const auto& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    print_line(fmt::format("{:{}}  {:{}}  {:{}}  {}", row[0], widths[0], row[1], widths[1], row[2], widths[2], row[3]));
  }
}

}  // namespace

int families_command(CommandLine& line) {
  bool json = false;
  line.flag("--json", "Print one JSON object", json);
  line.examples("  togguf families | grep Qwen3MoeForCausalLM\n  togguf families --json");
  line.parse();
  json ? print_json(list_families()) : print_families_table(list_families());
  return 0;
}

}  // namespace togguf::cli
