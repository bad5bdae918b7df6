#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace togguf::io {

// A line of a list for `sha256sum -c`.
struct ListedDigest {
  Path list;
  std::string digest;
  uint64_t offset = 0;  // of the digest in the list
};

// The lines that name `file` in the *.sha256 and SHA256SUMS beside it.
std::vector<ListedDigest> listed_digests(const Path& file);

inline constexpr uint64_t kMaxChecksumListBytes = uint64_t{16} << 20;

}  // namespace togguf::io
