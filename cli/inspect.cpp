#include <algorithm>

#include "base/shape.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "togguf/inspect.h"

namespace togguf::cli {
namespace {

constexpr std::string_view kChatTemplateKey = "tokenizer.chat_template";

std::optional<std::string> text_of(const Inspection& inspection, std::string_view name) {
  const auto key = std::ranges::find(inspection.keys, name, &InspectedKey::name);
  return key == inspection.keys.end() ? std::nullopt : key->text;
}

void print_fact(std::string_view label, std::string_view text) {
  if (!text.empty()) print_line(fmt::format("{:<14}{}", label, text));
}

void print_overview(const Inspection& inspection) {
  print_line(fmt::format("{}: {}, {} in {}", inspection.path.string(), inspection.format,
                         format_bytes(inspection.file_bytes), counted(inspection.files.size(), "file")));
  print_fact("name", text_of(inspection, "general.name").value_or(""));
  const auto in_gguf = inspection.format == "gguf" ? std::nullopt : text_of(inspection, "general.architecture");
  print_fact("architecture", inspection.architecture + (in_gguf ? ", in GGUF " + *in_gguf : ""));
  print_fact("type", inspection.file_type.value_or(""));
  if (const uint64_t weights = inspection.all.weights; weights > 0) {
    print_fact("parameters", fmt::format("{} ({})", parameter_label(weights), weights));
  }
  const auto& tokenizer = inspection.tokenizer;
  if (!tokenizer) return print_fact("tokenizer", "none");
  print_fact("tokenizer", fmt::format("{}, pre-tokenizer {}, {} tokens", tokenizer->model, tokenizer->pre_tokenizer,
                                      tokenizer->tokens));
  for (const auto& token : tokenizer->special_tokens)
    print_fact("  " + token.role, fmt::format("{} ({})", token.text, token.id));
}

void print_roles(const Inspection& inspection) {
  constexpr std::string_view kRow = "{:<18}{:>11}{:>10}{:>15}{}";
  print_line(fmt::format(kRow, "role", "parameters", "size", "bits a weight", "  types"));
  std::vector<InspectedRole> rows = inspection.roles;
  rows.push_back(inspection.all);
  for (const InspectedRole& role : rows) {
    const bool counted = role.weights > 0;
    const std::string count = role.weights < 1000 ? std::to_string(role.weights) : parameter_label(role.weights);
    print_line(fmt::format(kRow, role.name, counted ? count : "-", format_bytes(role.bytes),
                           counted ? fmt::format("{:.2f}", *role.bits_per_weight()) : "-",
                           role.types.empty() ? "" : "  " + join(role.types)));
  }
}

void print_keys(const Inspection& inspection) {
  for (const InspectedKey& key : inspection.keys) {
    if (key.name == kChatTemplateKey) continue;
    const std::string text = key.text.value_or(key.json.value_or(fmt::format("{} items", key.count)));
    print_line(fmt::format("{:<44} {:<9}{:.100}{}", key.name, key.type + (key.is_array ? "[]" : ""), text,
                           text.size() > 100 ? "..." : ""));
  }
}

void print_inspection(const Inspection& inspection) {
  print_overview(inspection);
  print_line("");
  print_roles(inspection);
  print_line("");
  print_keys(inspection);
  print_line("");
  const std::optional<std::string> chat_template = text_of(inspection, kChatTemplateKey);
  print_line(chat_template ? "chat template" : "no chat template");
  if (chat_template) {
    for (const std::string& line : split(*chat_template, '\n')) print_line("  " + line);
  }
  print_line("");
  size_t width = 0;
  for (const InspectedTensor& tensor : inspection.tensors)
    width = std::max(width, std::min<size_t>(tensor.name.size(), 80));
  for (const InspectedTensor& tensor : inspection.tensors) {
    print_line(fmt::format("{:<{}}  {:<8}{:<22}{:>9}", tensor.name, width, tensor.type, to_string(tensor.shape),
                           format_bytes(tensor.bytes)));
  }
}

}  // namespace

int inspect_command(CommandLine& line) {
  Path path;
  bool json = false;
  line.required("PATH", "",
                "A GGUF or any of its splits, a checkpoint's folder, a .safetensors file or an org/name; also at "
                "hf://... or s3://...",
                store(path));
  line.flag("--json", "Print one JSON object", json);
  line.examples("  togguf inspect model.gguf\n  togguf inspect ./Qwen3-30B-A3B --json | jq -r .chat_template");
  line.parse();

  const Inspection inspection = inspect_model(path);
  json ? print_json(inspection) : print_inspection(inspection);
  print_notices(inspection.notices);
  return 0;
}

}  // namespace togguf::cli
