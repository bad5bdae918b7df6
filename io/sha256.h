#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/error.h"

namespace togguf::io {

// Both give 64 lower-case hexadecimal digits.
std::string sha256(std::string_view bytes);
// `between_reads` may throw to stop.
std::string sha256_of_file(const Path& path, const std::function<void()>& between_reads = [] {});

}  // namespace togguf::io
