#pragma once

#include <optional>
#include <string_view>

#include "base/metadata.h"

namespace togguf::io {

struct KeyType {
  ValueType item = ValueType::string;
  bool is_array = false;
};

// The type that llama.cpp requires of `key` in a file of `architecture`; nothing for a key that it does not know.
std::optional<KeyType> known_key_type(std::string_view key, std::string_view architecture);

}  // namespace togguf::io
