#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "families/registry.h"

namespace togguf::cli {
namespace {

void print_families_json() {
  nlohmann::json list = nlohmann::json::array();
  for (const families::Family& family : families::all_families()) {
    list.push_back({{"name", family.name},
                    {"kind", kind_name(family.kind)},
                    {"architectures", family.classes},
                    {"model_types", family.model_types},
                    {"gguf_architecture", family.architectures.front()}});
  }
  print_json({{"families", list}});
}

void print_families_table() {
  std::vector<std::array<std::string, 4>> rows = {{"Family", "Kind", "GGUF", "Architectures in config.json"}};
  for (const families::Family& family : families::all_families()) {
    rows.push_back({std::string(family.name), std::string(kind_name(family.kind)),
                    std::string(family.architectures.front()), join({family.classes.begin(), family.classes.end()})});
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
  json ? print_families_json() : print_families_table();
  return 0;
}

}  // namespace togguf::cli
