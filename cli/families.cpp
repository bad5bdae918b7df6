#include "togguf/families.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace togguf::cli {
namespace {

std::string marked_architectures(const ModelFamily& family) {
  std::vector<std::string> names = family.architectures;
  for (std::string& name : names) {
    if (std::ranges::count(family.uncompared, name) > 0) name += '*';
  }
  return join(names);
}

void print_families_table(const std::vector<ModelFamily>& families) {
  std::vector<std::array<std::string, 5>> rows = {
      {"Family", "Kind", "llama.cpp", "GGUF", "Architectures in config.json"}};
  for (const ModelFamily& family : families) {
    rows.push_back({family.name, family.kind, std::to_string(family.oldest_llama_cpp), family.gguf_architecture,
                    marked_architectures(family)});
  }
  std::array<size_t, 4> widths = {};
  for (const auto& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i) line += fmt::format("{:{}}  ", row[i], widths[i]);
    print_line(line + row.back());
  }
  print_line("");
  print_line("llama.cpp: the oldest build that is known to run the family. *: not compared with transformers.");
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
