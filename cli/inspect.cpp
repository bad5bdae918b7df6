#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/hints.h"
#include "cli/terminal.h"
#include "families/card/model_name.h"
#include "quant/recipe/recipe.h"
#include "tools/inspect/inspection.h"

namespace togguf::cli {
namespace {

using tools::Inspection;

constexpr std::string_view kChatTemplateKey = "tokenizer.chat_template";
// Enough for one item a layer, and too few for a vocabulary.
constexpr uint64_t kMostListedItems = 256;

template <typename T>
nlohmann::json wide_items_json(const Value& value) {
  std::vector<T> items(value.size());
  if (!items.empty()) std::memcpy(items.data(), value.encoded_items().data(), value.encoded_items().size());
  return items;
}

nlohmann::json items_json(const Value& value) {
  using enum ValueType;
  if (value.type() == string) return value.texts();
  if (value.type() == u64) return wide_items_json<uint64_t>(value);
  if (value.type() == i64) return wide_items_json<int64_t>(value);
  if (value.type() == f64) return value.numbers();
  nlohmann::json items = nlohmann::json::array();
  for (const double number : value.numbers()) {
    if (value.type() == f32) {
      // 0.1, not 0.10000000149011612
      items.push_back(std::stod(fmt::format("{}", static_cast<float>(number))));
    } else {
      items.push_back(value.type() == boolean ? nlohmann::json(number != 0) : nlohmann::json(std::llround(number)));
    }
  }
  return items;
}

nlohmann::json value_json(const Value& value) {
  if (value.size() > kMostListedItems) return {{"type", name_of(value.type())}, {"count", value.size()}};
  return value.is_array() ? items_json(value) : items_json(value).at(0);
}

nlohmann::json key_json(const Metadata& metadata, std::string_view key) {
  const Value* value = metadata.find(key);
  return value != nullptr ? value_json(*value) : nullptr;
}

nlohmann::json tokenizer_summary(const Metadata& metadata) {
  const Value* value = metadata.find("tokenizer.ggml.tokens");
  if (value == nullptr) return nullptr;
  const std::vector<std::string_view> tokens = value->texts();
  nlohmann::json special = nlohmann::json::object();
  for (const char* role : {"bos", "eos", "eot", "eom", "padding", "unknown"}) {
    const double id = metadata.number(fmt::format("tokenizer.ggml.{}_token_id", role)).value_or(-1);
    if (!(id >= 0 && id < static_cast<double>(tokens.size()))) continue;
    const auto index = static_cast<size_t>(id);
    special[role] = {{"id", index}, {"text", tokens[index]}};
  }
  return {{"model", metadata.text("tokenizer.ggml.model").value_or("")},
          {"pre", metadata.text("tokenizer.ggml.pre").value_or("default")},
          {"tokens", tokens.size()},
          {"special_tokens", special}};
}

Inspection::Role sum_of_roles(const Inspection& inspection) {
  Inspection::Role sum{"all"};
  for (const Inspection::Role& role : inspection.roles) {
    sum.weights += role.weights;
    sum.bytes += role.bytes;
  }
  return sum;
}

// Not a number, and so null in JSON, where there are no weights.
double bits_per_weight_of(const Inspection::Role& role) {
  return role.weights == 0 ? NAN : 8 * static_cast<double>(role.bytes) / static_cast<double>(role.weights);
}

void print_inspection_json(const Inspection& inspection) {
  const Inspection::Role sum = sum_of_roles(inspection);
  const std::string_view mix = quant::stated_file_type(inspection.metadata).value_or("");
  nlohmann::json object = {{"path", inspection.path.string()},
                           {"format", inspection.format},
                           {"files", inspection.files},
                           {"bytes", inspection.file_bytes},
                           {"architecture", inspection.architecture},
                           {"name", key_json(inspection.metadata, "general.name")},
                           {"file_type", mix.empty() ? nlohmann::json() : nlohmann::json(mix)},
                           {"parameters", sum.weights},
                           {"bits_per_weight", bits_per_weight_of(sum)},
                           {"tokenizer", tokenizer_summary(inspection.metadata)},
                           {"chat_template", key_json(inspection.metadata, kChatTemplateKey)},
                           {"warnings", shown_texts(inspection.notices)}};
  nlohmann::json& keys = object["metadata"] = nlohmann::json::object();
  for (const auto& [key, value] : inspection.metadata.entries()) keys[key] = value_json(value);
  nlohmann::json& roles = object["roles"] = nlohmann::json::object();
  for (const Inspection::Role& role : inspection.roles) {
    roles[role.name] = {{"parameters", role.weights},
                        {"bytes", role.bytes},
                        {"bits_per_weight", bits_per_weight_of(role)},
                        {"types", role.types}};
  }
  nlohmann::json& tensors = object["tensors"] = nlohmann::json::array();
  for (const tools::InspectedTensor& tensor : inspection.tensors) {
    tensors.push_back({{"name", tensor.name},
                       {"shape", tensor.shape},
                       {"type", tensor.type},
                       {"bytes", tensor.bytes},
                       {"role", tensor.role}});
  }
  print_json(object);
}

void print_fact(std::string_view label, std::string_view text) {
  if (!text.empty()) print_line(fmt::format("{:<14}{}", label, text));
}

void print_overview(const Inspection& inspection) {
  const Metadata& metadata = inspection.metadata;
  print_line(fmt::format("{}: {}, {} in {}", inspection.path.string(), inspection.format,
                         format_bytes(inspection.file_bytes), counted(inspection.files.size(), "file")));
  print_fact("name", metadata.text("general.name").value_or(""));
  const bool converts = inspection.format != "gguf" && metadata.has("general.architecture");
  print_fact("architecture", inspection.architecture + (converts ? ", in GGUF " + metadata.architecture() : ""));
  print_fact("type", quant::stated_file_type(metadata).value_or(""));
  if (const uint64_t weights = sum_of_roles(inspection).weights; weights > 0) {
    print_fact("parameters", fmt::format("{} ({})", families::parameter_label(weights), weights));
  }
  const nlohmann::json tokenizer = tokenizer_summary(metadata);
  if (tokenizer.is_null()) return print_fact("tokenizer", "none");
  const auto text = [](const nlohmann::json& object, const char* key) { return object.at(key).get<std::string>(); };
  print_fact("tokenizer", fmt::format("{}, pre-tokenizer {}, {} tokens", text(tokenizer, "model"),
                                      text(tokenizer, "pre"), tokenizer.at("tokens").dump()));
  for (const auto& token : tokenizer.at("special_tokens").items()) {
    print_fact("  " + token.key(), fmt::format("{} ({})", text(token.value(), "text"), token.value().at("id").dump()));
  }
}

void print_roles(const Inspection& inspection) {
  constexpr std::string_view kRow = "{:<18}{:>11}{:>10}{:>15}{}";
  print_line(fmt::format(kRow, "role", "parameters", "size", "bits a weight", "  types"));
  std::vector<Inspection::Role> rows = inspection.roles;
  rows.push_back(sum_of_roles(inspection));
  for (const Inspection::Role& role : rows) {
    const bool counted = role.weights > 0;
    const std::string count =
        role.weights < 1000 ? std::to_string(role.weights) : families::parameter_label(role.weights);
    print_line(fmt::format(kRow, role.name, counted ? count : "-", format_bytes(role.bytes),
                           counted ? fmt::format("{:.2f}", bits_per_weight_of(role)) : "-",
                           role.types.empty() ? "" : "  " + join(role.types)));
  }
}

void print_keys(const Metadata& metadata) {
  for (const auto& [key, value] : metadata.entries()) {
    if (key == kChatTemplateKey) continue;
    const nlohmann::json shown = value_json(value);
    std::string text = shown.is_string() ? shown.get<std::string>()
                                         : shown.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    if (shown.is_object()) text = fmt::format("{} items", value.size());
    print_line(fmt::format("{:<44} {:<9}{:.100}{}", key,
                           fmt::format("{}{}", name_of(value.type()), value.is_array() ? "[]" : ""), text,
                           text.size() > 100 ? "..." : ""));
  }
}

void print_inspection(const Inspection& inspection) {
  print_overview(inspection);
  print_line("");
  print_roles(inspection);
  print_line("");
  print_keys(inspection.metadata);
  print_line("");
  const std::optional<std::string_view> chat_template = inspection.metadata.text(kChatTemplateKey);
  print_line(chat_template ? "chat template" : "no chat template");
  if (chat_template) {
    for (const std::string& line : split(*chat_template, '\n')) print_line("  " + line);
  }
  print_line("");
  size_t width = 0;
  for (const tools::InspectedTensor& tensor : inspection.tensors)
    width = std::max(width, std::min<size_t>(tensor.name.size(), 80));
  for (const tools::InspectedTensor& tensor : inspection.tensors) {
    print_line(fmt::format("{:<{}}  {:<8}{:<22}{:>9}", tensor.name, width, tensor.type, to_string(tensor.shape),
                           format_bytes(tensor.bytes)));
  }
}

}  // namespace

int inspect_command(CommandLine& line) {
  Path path;
  bool json = false;
  line.required("PATH", "", "A GGUF or any of its splits, a checkpoint's folder, a .safetensors file or an org/name",
                store(path));
  line.flag("--json", "Print one JSON object", json);
  line.examples("  togguf inspect model.gguf\n  togguf inspect ./Qwen3-30B-A3B --json | jq -r .chat_template");
  line.parse();

  const Inspection inspection = tools::inspect(path);
  (json ? print_inspection_json : print_inspection)(inspection);
  print_notices(inspection.notices);
  return 0;
}

}  // namespace togguf::cli
