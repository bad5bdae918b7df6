#include "tools/inspect/keys.h"

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "quant/recipe/recipe.h"

namespace togguf::tools {
namespace {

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

InspectedKey inspected_key(const std::string& name, const Value& value) {
  // Enough for one item a layer, and too few for a vocabulary.
  constexpr uint64_t kMostListedItems = 256;
  InspectedKey key = {name, std::string(name_of(value.type())), value.is_array(), value.size()};
  if (value.size() > kMostListedItems) return key;
  const nlohmann::json items = items_json(value);
  key.json = (value.is_array() ? items : items.at(0))
                 .dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
  if (!value.is_array() && value.type() == ValueType::string) key.text = value.texts().at(0);
  return key;
}

std::optional<InspectedTokenizer> inspected_tokenizer(const Metadata& metadata) {
  const Value* value = metadata.find("tokenizer.ggml.tokens");
  if (value == nullptr) return std::nullopt;
  const std::vector<std::string_view> tokens = value->texts();
  InspectedTokenizer tokenizer = {std::string(metadata.text("tokenizer.ggml.model").value_or("")),
                                  std::string(metadata.text("tokenizer.ggml.pre").value_or("default")), tokens.size()};
  for (const char* role : {"bos", "eom", "eos", "eot", "padding", "unknown"}) {
    const double id = metadata.number(fmt::format("tokenizer.ggml.{}_token_id", role)).value_or(-1);
    if (!(id >= 0 && id < static_cast<double>(tokens.size()))) continue;
    const auto index = static_cast<size_t>(id);
    tokenizer.special_tokens.push_back({role, index, std::string(tokens[index])});
  }
  return tokenizer;
}

}  // namespace

void describe_keys(const Metadata& metadata, Inspection& inspection) {
  for (const auto& [name, value] : metadata.entries()) inspection.keys.push_back(inspected_key(name, value));
  if (const auto type = quant::stated_file_type(metadata)) inspection.file_type = *type;
  inspection.tokenizer = inspected_tokenizer(metadata);
}

}  // namespace togguf::tools
