#include "io/gguf/metadata_edits.h"

#include <algorithm>
#include <cmath>

#include "base/jinja.h"
#include "base/json.h"
#include "base/text.h"
#include "base/utf8.h"
#include "io/gguf/gguf.h"
#include "io/gguf/known_keys.h"
#include "io/store/failed_download.h"
#include "io/store/json_file.h"
#include "io/store/named_text.h"

namespace togguf::io {
namespace {

constexpr uint64_t kMaxTemplateBytes = 16 << 20;
constexpr std::string_view kTemplateKey = "tokenizer.chat_template";

template <typename T>
std::optional<Value> parse_number_as(std::string_view text) {
  const std::optional<T> number = parse_number<T>(text);
  if (!number || !std::isfinite(*number)) return std::nullopt;
  return *number;
}

std::optional<Value> parse_item(ValueType type, std::string_view text) {
  switch (type) {
      // clang-format off
    case ValueType::u8: return parse_number_as<uint8_t>(text);
    case ValueType::i8: return parse_number_as<int8_t>(text);
    case ValueType::u16: return parse_number_as<uint16_t>(text);
    case ValueType::i16: return parse_number_as<int16_t>(text);
    case ValueType::u32: return parse_number_as<uint32_t>(text);
    case ValueType::i32: return parse_number_as<int32_t>(text);
    case ValueType::u64: return parse_number_as<uint64_t>(text);
    case ValueType::i64: return parse_number_as<int64_t>(text);
    case ValueType::f32: return parse_number_as<float>(text);
    case ValueType::f64: return parse_number_as<double>(text);
    // clang-format on
    case ValueType::boolean:
      if (const std::string word = lower_case(text); word == "true" || word == "false") return word == "true";
      return std::nullopt;
    default:
      return text;
  }
}

// A JSON list, or items between commas.
std::vector<std::string> list_items(std::string_view text, std::string_view key) {
  std::vector<std::string> items;
  if (text.starts_with('[')) {
    for (const Json& item : Json::parse(text, key).elements()) {
      items.push_back(item.is_string() ? item.as<std::string>() : item.dump());
    }
    return items;
  }
  if (!text.empty()) items = split(text, ',');
  for (std::string& item : items) item = std::string(trim(item));
  return items;
}

Value parse_value(std::string_view key, KeyType type, std::string_view text) {
  const auto parse = [&](std::string_view item) {
    if (std::optional<Value> value = parse_item(type.item, item)) return *std::move(value);
    throw UsageError("{} has the type {}, which cannot hold '{}'{}", key, name_of(type.item), item,
                     type.item == ValueType::boolean ? "; write true or false" : "");
  };
  if (!type.is_array) return parse(text);
  const std::vector<std::string> items = list_items(text, key);
  std::string encoded;
  for (const std::string& item : items) encoded += parse(item).encoded_items();
  return {type.item, items.size(), std::move(encoded)};
}

ValueType first_type_that_holds(std::string_view text, std::initializer_list<ValueType> types) {
  const auto* found = std::ranges::find_if(types, [&](ValueType type) { return parse_item(type, text).has_value(); });
  return found == types.end() ? *types.begin() : *found;
}

// Takes "TYPE:" off the front of `text`. llama-quantize's int and float leave the width to the key.
std::optional<ValueType> take_stated_type(std::string_view& text, std::optional<KeyType> usual) {
  using enum ValueType;
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view name = text.substr(0, colon);
  const std::string_view rest = text.substr(colon + 1);
  const bool usually_a_number = usual && usual->item != string && usual->item != boolean;
  std::optional<ValueType> stated;
  if (name == "str") stated = string;
  if (name == "int") stated = usually_a_number ? usual->item : first_type_that_holds(rest, {u32, i32, i64, u64});
  if (name == "float") stated = usual && usual->item == f64 ? f64 : f32;
  for (const ValueType type : {u8, i8, u16, i16, u32, i32, u64, i64, f32, f64, boolean}) {
    if (name == name_of(type)) stated = type;
  }
  if (stated) text = rest;
  return stated;
}

void require_editable(std::string_view key) {
  const auto printable = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (key.empty() || key.size() > kMaxGgufKeyBytes || !std::ranges::all_of(key, printable)) {
    throw UsageError("'{}' is not a key: write 1 to {} ASCII characters without spaces", key, kMaxGgufKeyBytes);
  }
  if (key == "general.alignment" || key.starts_with("split.") || key.starts_with("togguf.")) {
    throw UsageError("{} describes the file's layout, and cannot be edited", key);
  }
}

void require_token_in_vocabulary(std::string_view key, const Value& value, const Metadata& metadata) {
  const Value* tokens = metadata.find("tokenizer.ggml.tokens");
  if (tokens == nullptr || !key.starts_with("tokenizer.ggml.") || !key.ends_with("_token_id")) return;
  if (value.is_array() || value.numbers().front() >= static_cast<double>(tokens->size())) {
    throw UsageError("{} must be one id below {}, the size of the vocabulary", key, tokens->size());
  }
}

void set_key(std::string_view assignment, Metadata& metadata, Notices& notices) {
  using enum ValueType;
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) throw UsageError("'{}' should be KEY=VALUE", assignment);
  const std::string_view key = assignment.substr(0, equals);
  std::string_view text = assignment.substr(equals + 1);
  require_editable(key);
  if (!is_utf8(text)) throw UsageError("the value of {} is not UTF-8", key);

  const Value* old = metadata.find(key);
  const std::optional<KeyType> known = known_key_type(key, metadata.architecture());
  // Some keys hold one value, or one for each layer. The table knows them as single values only.
  const bool per_layer = old != nullptr && old->is_array() && known && !known->is_array;
  const std::optional<KeyType> required = per_layer ? std::nullopt : known;
  std::optional<KeyType> usual = required;
  if (!usual && old != nullptr) usual = {old->type(), old->is_array()};

  const std::optional<ValueType> stated = take_stated_type(text, usual);
  if (stated && required && *stated != required->item) {
    throw UsageError("llama.cpp reads {} as {}, not as {}", key, name_of(required->item), name_of(*stated));
  }
  KeyType type = usual.value_or(KeyType{first_type_that_holds(text, {boolean, u32, i32, i64, f32, string})});
  if (stated) type.item = *stated;
  if (!required && text.starts_with('['))
    type.is_array |= stated ? *stated != string : !usual && text.starts_with("[\"");
  if (per_layer && text.find_first_of("[,") == std::string_view::npos) type = *known;

  Value value = parse_value(key, type, text);
  require_token_in_vocabulary(key, value, metadata);
  if (!usual) {
    notices.push_back({"unknown-key", fmt::format("{} is a new key that togguf does not know; it is stored as {}{}",
                                                  key, type.is_array ? "a list of " : "", name_of(type.item))});
  }
  metadata.set(key, std::move(value));
}

std::string read_chat_template(const Path& path) {
  std::string text = read_named_text(path, kMaxJsonBytes);
  require_downloaded_text(text, path);
  // As text, a tokenizer_config.json would pass for a template that prints itself.
  const std::string_view start = trim(text);
  if (path.extension() == ".json" || (start.starts_with('{') && trim(start.substr(1)).starts_with('"'))) {
    text = Json::parse(text, path).get<std::string>("chat_template");
  }
  if (text.empty()) throw InputError(Code{"empty-template-file"}, path, "is empty");
  return text;
}

void set_chat_template(const MetadataEdits& edits, Metadata& metadata, Notices& notices) {
  const std::string text = *with_template_read(edits).chat_template_text;
  const Path origin = edits.chat_template.value_or("the chat template");
  if (text.size() > kMaxTemplateBytes) throw InputError(origin, "is past the limit of {} bytes", kMaxTemplateBytes);
  if (const auto fault = jinja_fault(text)) {
    throw InputError(Code{"broken-chat-template"}, origin, "is no whole Jinja template: {}; was it cut short?", *fault);
  }
  metadata.set(kTemplateKey, text);
  if (metadata.has("tokenizer.chat_template.tool_use")) {
    notices.push_back({"tool-template-remains", "requests with tools still use tokenizer.chat_template.tool_use"});
  }
}

}  // namespace

MetadataEdits with_template_read(MetadataEdits edits) {
  if (edits.chat_template && !edits.chat_template_text)
    edits.chat_template_text = read_chat_template(*edits.chat_template);
  return edits;
}

void apply_edits(const MetadataEdits& edits, Metadata& metadata, Notices& notices) {
  for (const std::string& key : edits.unset) {
    require_editable(key);
    if (key == "general.architecture") throw UsageError("no runtime loads a file without {}", key);
    if (!metadata.erase(key)) notices.push_back({"no-such-key", fmt::format("there is no key {} to unset", key)});
  }
  for (const std::string& assignment : edits.set) set_key(assignment, metadata, notices);
  if (edits.chat_template || edits.chat_template_text) set_chat_template(edits, metadata, notices);
}

}  // namespace togguf::io
