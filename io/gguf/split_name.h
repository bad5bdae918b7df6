#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"

namespace togguf::io {

// What split_path() was given.
struct SplitName {
  Path whole;
  uint32_t index = 0;
  uint32_t count = 0;
};

// Nothing unless the name ends as "-00002-of-00003.gguf" does.
std::optional<SplitName> parse_split_name(const Path& path);

}  // namespace togguf::io
