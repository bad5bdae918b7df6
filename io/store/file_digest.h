#pragma once

#include <functional>
#include <string>

#include "io/os/file.h"

namespace togguf::io {

// 64 lower-case hexadecimal digits. `between_reads` may throw to stop.
std::string sha256_of_file(const Path& path, const std::function<void()>& between_reads = [] {});
std::string sha256_of_file(const File& file, const std::function<void()>& between_reads);

}  // namespace togguf::io
