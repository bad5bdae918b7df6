#include "base/metadata.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace togguf {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read and written in the CPU's byte order");

template <typename T>
double load_number(const char* bytes) {
  T number;
  std::memcpy(&number, bytes, sizeof number);
  return static_cast<double>(number);
}

struct ItemFormat {
  std::string_view name;
  uint32_t size;
  double (*load)(const char*);
};

constexpr auto kItemFormats = std::to_array<ItemFormat>({
    {"u8", 1, load_number<uint8_t>},
    {"i8", 1, load_number<int8_t>},
    {"u16", 2, load_number<uint16_t>},
    {"i16", 2, load_number<int16_t>},
    {"u32", 4, load_number<uint32_t>},
    {"i32", 4, load_number<int32_t>},
    {"f32", 4, load_number<float>},
    {"bool", 1, load_number<uint8_t>},
    {"string", 0, nullptr},
    {"array", 0, nullptr},
    {"u64", 8, load_number<uint64_t>},
    {"i64", 8, load_number<int64_t>},
    {"f64", 8, load_number<double>},
});

const ItemFormat& item_format(ValueType type) { return kItemFormats.at(static_cast<size_t>(type)); }

}  // namespace

uint32_t item_size(ValueType type) { return item_format(type).size; }
std::string_view name_of(ValueType type) { return item_format(type).name; }

std::vector<double> Value::numbers() const {
  const ItemFormat& format = item_format(type_);
  std::vector<double> numbers;
  if (format.load == nullptr) return numbers;
  for (size_t at = 0; at < items_.size(); at += format.size) numbers.push_back(format.load(&items_[at]));
  return numbers;
}

std::vector<std::string_view> Value::texts() const {
  std::vector<std::string_view> texts;
  if (type_ != ValueType::string) return texts;
  for (std::string_view rest = items_; !rest.empty();) {
    uint64_t size = 0;
    std::memcpy(&size, rest.data(), sizeof size);
    texts.push_back(rest.substr(sizeof size, size));
    rest.remove_prefix(sizeof size + size);
  }
  return texts;
}

void Metadata::set(std::string_view key, Value value) {
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  if (found == entries_.end()) {
    entries_.emplace_back(key, std::move(value));
  } else {
    found->second = std::move(value);
  }
}

void Metadata::fill_from(const Metadata& other) {
  for (const Entry& entry : other.entries_) {
    if (!has(entry.first)) entries_.push_back(entry);
  }
}

bool Metadata::erase(std::string_view key) {
  return std::erase_if(entries_, [key](const Entry& entry) { return entry.first == key; }) > 0;
}

const Value* Metadata::find(std::string_view key) const {
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  return found == entries_.end() ? nullptr : &found->second;
}

std::optional<double> Metadata::number(std::string_view key) const {
  const Value* value = find(key);
  const std::vector<double> items = value != nullptr ? value->numbers() : std::vector<double>();
  return items.empty() ? std::nullopt : std::optional(items.front());
}

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  const Value* value = find(key);
  const std::vector<std::string_view> items = value != nullptr ? value->texts() : std::vector<std::string_view>();
  return items.empty() ? std::nullopt : std::optional(items.front());
}

}  // namespace togguf
