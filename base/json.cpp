#include "base/json.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace togguf {

struct Json::Document {
  Path file;
  nlohmann::json root;
};

namespace {

// JSON has no NaN or infinity, so they pass through the parser as strings that start with a NUL.
constexpr std::array<std::string_view, 3> kPythonLiterals = {"NaN", "Infinity", "-Infinity"};

// Quotes Python's literals, and enforces the nesting limit before the parser allocates anything.
std::string standard_json(std::string_view text, const Path& origin) {
  std::string result;
  size_t copied = 0;
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    } else if (letter == '[' || letter == '{') {
      if (++depth > kMaxJsonDepth) throw InputError(origin, "nests deeper than the limit of {}", kMaxJsonDepth);
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == 'N' || letter == 'I' || letter == '-') {
      for (const std::string_view literal : kPythonLiterals) {
        if (!text.substr(at).starts_with(literal)) continue;
        result.append(text.substr(copied, at - copied)).append("\"\\u0000").append(literal).append("\"");
        copied = at + literal.size();
        at = copied - 1;
        break;
      }
    }
  }
  return result.append(text.substr(copied));
}

const nlohmann::json& json_node(const void* node) { return *static_cast<const nlohmann::json*>(node); }

std::optional<double> json_number(const nlohmann::json& node) {
  if (node.is_number()) return node.get<double>();
  if (!node.is_string()) return std::nullopt;
  const std::string_view text = node.get_ref<const std::string&>();
  if (!text.starts_with('\0') || std::ranges::count(kPythonLiterals, text.substr(1)) == 0) return std::nullopt;
  return std::stod(std::string(text.substr(1)));
}

// Found by search, so that only errors pay for it.
std::optional<std::string> key_path(const nlohmann::json& from, const void* target) {
  if (&from == target) return "";
  if (!from.is_structured()) return std::nullopt;
  for (const auto& item : from.items()) {
    if (const auto rest = key_path(item.value(), target)) {
      return (from.is_array() ? "[" + item.key() + "]" : "." + item.key()) + *rest;
    }
  }
  return std::nullopt;
}

}  // namespace

Json::Json() : Json(parse("{}", "")) {}

Json Json::parse(std::string_view text, const Path& origin) {
  try {
    auto document = std::make_shared<Document>(Document{origin, nlohmann::json::parse(standard_json(text, origin))});
    const void* root = &document->root;
    return {std::move(document), root};
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();
    throw InputError(origin, "is not valid JSON:{}", what.substr(what.find(']') + 1, 300));
  }
}

InputError Json::wrong_kind(std::string_view expected) const {
  constexpr size_t kShown = 60;
  const std::string found = replace_all(dump(), "\\u0000", "");
  return error(
      fmt::format("is {}{}, but should be {}", found.substr(0, kShown), found.size() > kShown ? "..." : "", expected));
}

bool Json::is_null() const { return json_node(node_).is_null(); }
bool Json::is_bool() const { return json_node(node_).is_boolean(); }
bool Json::is_number() const { return json_number(json_node(node_)).has_value(); }
bool Json::is_string() const { return json_node(node_).is_string() && !is_number(); }
bool Json::is_array() const { return json_node(node_).is_array(); }
bool Json::is_object() const { return json_node(node_).is_object(); }

template <typename T>
T Json::as() const {
  const nlohmann::json& node = json_node(node_);
  if constexpr (std::is_same_v<T, bool>) {
    if (is_bool()) return node.get<bool>();
    if (node == 0 || node == 1) return node == 1;
    throw wrong_kind("true or false");
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (node.is_number_unsigned()) {
      if (std::in_range<T>(node.get<uint64_t>())) return node.get<T>();
    } else if (node.is_number_integer()) {
      if (std::in_range<T>(node.get<int64_t>())) return node.get<T>();
    } else if (node.is_number_float()) {
      const auto value = node.get<double>();
      const bool fits = value >= static_cast<double>(Limits::min()) && value < std::ldexp(1.0, Limits::digits);
      if (fits && value == std::floor(value)) return static_cast<T>(value);
    }
    throw wrong_kind(fmt::format("a whole number from {} to {}", Limits::min(), Limits::max()));
  } else if constexpr (std::is_floating_point_v<T>) {
    if (const auto value = json_number(node)) return static_cast<T>(*value);
    throw wrong_kind("a number");
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    if (is_string()) return node.get_ref<const std::string&>();
    throw wrong_kind("a string");
  } else {
    T items;
    for (const Json& element : elements()) items.push_back(element.as<typename T::value_type>());
    return items;
  }
}

template bool Json::as() const;
template uint32_t Json::as() const;
template int32_t Json::as() const;
template uint64_t Json::as() const;
template int64_t Json::as() const;
template float Json::as() const;
template double Json::as() const;
template std::string Json::as() const;
template std::string_view Json::as() const;
template std::vector<bool> Json::as() const;
template std::vector<uint32_t> Json::as() const;
template std::vector<int32_t> Json::as() const;
template std::vector<uint64_t> Json::as() const;
template std::vector<float> Json::as() const;
template std::vector<double> Json::as() const;
template std::vector<std::string> Json::as() const;

std::optional<Json> Json::find(std::string_view key) const {
  if (!is_object()) throw wrong_kind("an object");
  const nlohmann::json& node = json_node(node_);
  const auto found = node.find(key);
  if (found == node.end() || found->is_null()) return std::nullopt;
  return Json(document_, &*found);
}

std::optional<Json> Json::find(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (auto found = find(key)) return found;
  }
  return std::nullopt;
}

Json Json::at(std::string_view key) const { return at({key}); }

Json Json::at(std::initializer_list<std::string_view> keys) const {
  if (auto found = find(keys)) return *std::move(found);
  throw error("has no " + join({keys.begin(), keys.end()}, " or "));
}

bool Json::has_null(std::string_view key) const { return !has(key) && json_node(node_).contains(key); }

size_t Json::size() const {
  if (!is_array() && !is_object()) throw wrong_kind("a list");
  return json_node(node_).size();
}

std::vector<Json> Json::elements() const {
  if (!is_array()) throw wrong_kind("a list");
  std::vector<Json> elements;
  elements.reserve(size());
  for (const nlohmann::json& element : json_node(node_)) elements.push_back(Json(document_, &element));
  return elements;
}

std::vector<std::pair<std::string_view, Json>> Json::members() const {
  if (!is_object()) throw wrong_kind("an object");
  std::vector<std::pair<std::string_view, Json>> members;
  members.reserve(size());
  for (const auto& [key, value] : json_node(node_).get_ref<const nlohmann::json::object_t&>()) {
    members.emplace_back(key, Json(document_, &value));
  }
  return members;
}

std::string Json::dump() const { return json_node(node_).dump(); }

const Path& Json::file() const { return document_->file; }

InputError Json::error(std::string_view problem) const {
  std::string key = key_path(document_->root, node_).value_or("");
  if (key.starts_with('.')) key.erase(0, 1);
  return {file(), "{}{}{}", key, key.empty() ? "" : " ", problem};
}

}  // namespace togguf
