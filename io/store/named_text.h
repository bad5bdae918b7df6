#pragma once

#include <cstdint>
#include <string>

#include "base/error.h"

namespace togguf::io {

// read_text() for a small file that the user names, which may also be a pipe or a terminal.
std::string read_named_text(const Path& path, uint64_t limit);

}  // namespace togguf::io
