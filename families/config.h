#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace togguf::families {

// A name that a family's configs have for a key, as transformers' attribute_map lists them.
struct KeyAlias {
  std::string_view usual;
  std::string_view own;
};

// An object of config.json over the defaults of its class in transformers, which leaves those out when it saves a
// nested config. As in Python, an explicit null hides the default.
class Config {
 public:
  // Other spellings of one key, the preferred first.
  using Keys = std::initializer_list<std::string_view>;

  // `defaults` is a JSON object, with the usual names.
  explicit Config(Json json, std::string_view defaults = "{}", std::vector<KeyAlias> aliases = {});

  // The object as the file has it.
  const Json& json() const { return json_; }
  const Json& defaults() const { return defaults_; }

  std::optional<Json> find(Keys keys) const;
  std::optional<Json> find(std::string_view key) const { return find({key}); }
  Json at(Keys keys) const;
  Json at(std::string_view key) const { return at({key}); }
  bool has(std::string_view key) const { return find(key).has_value(); }
  // The one of the keys that the file has, or else the first.
  std::string_view spelling(Keys keys) const;

  template <typename T>
  T get(std::string_view key) const {
    return at(key).as<T>();
  }
  template <typename T>
  T get(std::string_view key, T otherwise) const {
    const std::optional<Json> found = find(key);
    return found ? found->as<T>() : std::move(otherwise);
  }
  // False if absent.
  bool flag(std::string_view key) const { return get(key, false); }
  // A whole number from 1 to kMaxCount.
  uint32_t count(Keys keys) const;
  uint32_t count(std::string_view key) const { return count({key}); }
  // The same, for a count of which llama.cpp takes at most `limit`.
  uint32_t count_up_to(Keys keys, uint32_t limit) const;
  // A finite number above 0.
  float positive(Keys keys) const;
  float positive(std::string_view key) const { return positive({key}); }

  // For what llama.cpp has built in: these refuse a key that is present with any other value.
  void require_unset(std::string_view key) const;
  void require_flag(std::string_view key, bool value) const;
  void require_number(std::string_view key, double value) const;
  void require_text(std::string_view key, std::initializer_list<std::string_view> allowed) const;

  // "FILE: KEY is VALUE, but llama.cpp LIMIT"
  InputError unsupported(std::string_view key, std::string_view limit) const;

 private:
  std::optional<Json> stated(Keys keys) const;

  Json json_;
  Json defaults_;
  std::vector<KeyAlias> aliases_;
};

// No width or count of a real model comes near, and the product of two cannot overflow.
inline constexpr uint32_t kMaxCount = uint32_t{1} << 30;

// The same checks as Config's, for an item of a list.
uint32_t as_count(const Json& value);
float as_positive(const Json& value);

}  // namespace togguf::families
