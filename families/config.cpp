#include "families/config.h"

#include <algorithm>
#include <cmath>

namespace togguf::families {
namespace {

std::string shown_value(const Json& value) {
  constexpr size_t kLongest = 80;
  const std::string text = value.dump();
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace

Config::Config(Json json, std::string_view defaults, std::vector<KeyAlias> aliases)
    : json_(std::move(json)), defaults_(Json::parse(defaults, json_.file())), aliases_(std::move(aliases)) {}

std::optional<Json> Config::stated(Keys keys) const {
  if (auto found = json_.find(keys)) return found;
  for (const auto& [usual, own] : aliases_) {
    if (std::ranges::count(keys, usual) > 0 && json_.has(own)) return json_.find(own);
  }
  return std::nullopt;
}

std::optional<Json> Config::find(Keys keys) const {
  if (auto found = stated(keys)) return found;
  if (std::ranges::any_of(keys, [this](std::string_view key) { return json_.has_null(key); })) return std::nullopt;
  return defaults_.find(keys);
}

Json Config::at(Keys keys) const {
  const std::optional<Json> found = find(keys);
  return found ? *found : json_.at(keys);
}

std::string_view Config::spelling(Keys keys) const {
  const auto* found = std::ranges::find_if(keys, [this](std::string_view key) { return json_.has(key); });
  return found != keys.end() ? *found : *keys.begin();
}

uint32_t Config::count(Keys keys) const { return as_count(at(keys)); }
float Config::positive(Keys keys) const { return as_positive(at(keys)); }

uint32_t Config::count_up_to(Keys keys, uint32_t limit) const {
  const uint32_t value = count(keys);
  if (value > limit) throw at(keys).error(fmt::format("is {}, but llama.cpp supports at most {}", value, limit));
  return value;
}

void Config::require_unset(std::string_view key) const {
  if (has(key)) throw unsupported(key, "has no such option for this family");
}

void Config::require_flag(std::string_view key, bool value) const {
  if (get(key, value) != value) throw unsupported(key, fmt::format("supports only {} for this family", value));
}

void Config::require_number(std::string_view key, double value) const {
  if (static_cast<float>(get(key, value)) != static_cast<float>(value)) {
    throw unsupported(key, fmt::format("supports only {} for this family", value));
  }
}

void Config::require_text(std::string_view key, std::initializer_list<std::string_view> allowed) const {
  if (std::ranges::count(allowed, get(key, *allowed.begin())) == 0) {
    throw unsupported(key, fmt::format("supports only \"{}\" for this family", *allowed.begin()));
  }
}

InputError Config::unsupported(std::string_view key, std::string_view limit) const {
  if (const auto value = stated({key})) {
    return value->error(fmt::format("is {}, but llama.cpp {}", shown_value(*value), limit));
  }
  const std::optional<Json> implied = find(key);
  return {json_.file(), "{} is {}, but llama.cpp {}", key, implied ? shown_value(*implied) + " by default" : "not set",
          limit};
}

uint32_t as_count(const Json& value) {
  const auto count = value.as<uint32_t>();
  if (count == 0 || count > kMaxCount) {
    throw value.error(fmt::format("is {}, but should be from 1 to {}", count, kMaxCount));
  }
  return count;
}

float as_positive(const Json& value) {
  const auto number = value.as<float>();
  if (!std::isfinite(number) || number <= 0) {
    throw value.error(fmt::format("is {}, but should be a finite number above 0", number));
  }
  return number;
}

}  // namespace togguf::families
