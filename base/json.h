#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"

namespace togguf {

inline constexpr int kMaxJsonDepth = 64;

// A read-only place in a JSON file as Python writes it (NaN, Infinity, 4096.0 for 4096). Cheap to copy.
// Every error names the file and the key. A key whose value is null counts as absent.
class Json {
 public:
  // An empty object.
  Json();
  // A byte order mark is skipped.
  static Json parse(std::string_view text, const Path& origin);

  bool is_null() const;
  bool is_bool() const;
  bool is_number() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  // T is bool, uint32_t, int32_t, uint64_t, int64_t, float, double, std::string, std::string_view (which lives as
  // long as any Json of the file), or a std::vector of bool, uint32_t, int32_t, uint64_t, float, double or std::string.
  template <typename T>
  T as() const;

  std::optional<Json> find(std::string_view key) const;
  // The first of several spellings that is present.
  std::optional<Json> find(std::initializer_list<std::string_view> keys) const;
  Json at(std::string_view key) const;
  Json at(std::initializer_list<std::string_view> keys) const;
  bool has(std::string_view key) const { return find(key).has_value(); }
  // For the few keys where an explicit null differs from the default.
  bool has_null(std::string_view key) const;

  template <typename T>
  T get(std::string_view key) const {
    return at(key).as<T>();
  }
  template <typename T>
  T get(std::string_view key, T otherwise) const {
    const std::optional<Json> found = find(key);
    return found ? found->as<T>() : std::move(otherwise);
  }

  // Of an array or an object.
  size_t size() const;
  std::vector<Json> elements() const;
  // Sorted by key, nulls included.
  std::vector<std::pair<std::string_view, Json>> members() const;

  // Compact, with sorted keys: equal values give equal text.
  std::string dump() const;
  const Path& file() const;

  // "FILE: KEY PROBLEM", as in `throw config.at("head_dim").error("must be even")`.
  InputError error(std::string_view problem) const;
  // "FILE: KEY is VALUE, but should be EXPECTED"
  InputError wrong_kind(std::string_view expected) const;

 private:
  struct Document;
  Json(std::shared_ptr<const Document> document, const void* node) : document_(std::move(document)), node_(node) {}

  std::shared_ptr<const Document> document_;
  const void* node_;  // nlohmann's value, hidden because its header takes seconds to compile
};

}  // namespace togguf
