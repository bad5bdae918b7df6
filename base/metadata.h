#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace togguf {

// The numbers are GGUF's.
enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// The bytes of one item; 0 for a string or an array.
uint32_t item_size(ValueType type);
std::string_view name_of(ValueType type);

template <typename T>
constexpr ValueType value_type_of() {
  using enum ValueType;
  if constexpr (std::is_same_v<T, bool>) return boolean;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? f32 : f64;
  if constexpr (!std::is_arithmetic_v<T>) return string;
  if constexpr (std::is_signed_v<T>) return sizeof(T) == 1 ? i8 : sizeof(T) == 2 ? i16 : sizeof(T) == 4 ? i32 : i64;
  return sizeof(T) == 1 ? u8 : sizeof(T) == 2 ? u16 : sizeof(T) == 4 ? u32 : u64;
}

// A GGUF value, kept in its encoded form. The C++ type sets the stored type, and llama.cpp is strict about it:
// counts are uint32_t and real numbers float, never int, size_t or double.
class Value {
 public:
  template <typename T>
    requires std::is_arithmetic_v<T>
  Value(T number) : type_(value_type_of<T>()) {
    append(number);
  }
  Value(std::string_view text) : type_(ValueType::string) { append(text); }
  Value(const char* text) : Value(std::string_view(text)) {}
  Value(const std::string& text) : Value(std::string_view(text)) {}
  template <typename T>
  Value(const std::vector<T>& items) : type_(value_type_of<T>()), array_size_(items.size()) {
    for (const T& item : items) append(item);
  }
  // `items` holds well-formed items as a file stores them.
  Value(ValueType type, std::optional<uint64_t> array_size, std::string items)
      : type_(type), array_size_(array_size), items_(std::move(items)) {}

  // For an array, the type of its items.
  ValueType type() const { return type_; }
  bool is_array() const { return array_size_.has_value(); }
  uint64_t size() const { return array_size_.value_or(1); }
  std::string_view encoded_items() const { return items_; }

  // Every item, a lone value counting as one; none if the type is another. Booleans count as numbers.
  std::vector<double> numbers() const;
  std::vector<std::string_view> texts() const;

  bool operator==(const Value&) const = default;

 private:
  template <typename T>
    requires std::is_arithmetic_v<T>
  void append(T number) {
    items_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void append(std::string_view text) {
    append(uint64_t{text.size()});
    items_.append(text);
  }

  ValueType type_;
  std::optional<uint64_t> array_size_;
  std::string items_;
};

// A GGUF file's keys, in the order in which they were first set.
class Metadata {
 public:
  using Entry = std::pair<std::string, Value>;

  void set(std::string_view key, Value value);
  // Takes the keys of `other` that are not here.
  void fill_from(const Metadata& other);
  // Returns whether the key was there.
  bool erase(std::string_view key);

  const Value* find(std::string_view key) const;
  bool has(std::string_view key) const { return find(key) != nullptr; }
  // Nothing if the key is absent or holds something else. Of an array, the first item.
  std::optional<double> number(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;

  // general.architecture, or "".
  std::string architecture() const { return std::string(text("general.architecture").value_or("")); }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

}  // namespace togguf
