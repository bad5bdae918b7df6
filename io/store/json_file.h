#pragma once

#include "base/json.h"

namespace togguf::io {

inline constexpr uint64_t kMaxJsonBytes = uint64_t{256} << 20;

// The file must hold an object or an array.
Json load_json(const Path& path);
// An empty object if there is no such file.
Json load_json_if_present(const Path& path);

}  // namespace togguf::io
