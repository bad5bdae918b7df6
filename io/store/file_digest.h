#pragma once

#include <functional>
#include <string>

#include "base/error.h"

namespace togguf::io {

// 64 lower-case hexadecimal digits. `between_reads` may throw to stop.
std::string sha256_of_file(const Path& path, const std::function<void()>& between_reads = [] {});

}  // namespace togguf::io
