#pragma once

#include <map>
#include <string>

#include "io/os/file.h"

namespace togguf::io {

inline constexpr uint64_t kMaxZipDirectoryBytes = 32 << 20;

// The members of a zip or zip64 archive by name, each as its bytes in `file`. Compressed members are refused.
std::map<std::string, ByteRange> read_zip(const File& file);

}  // namespace togguf::io
