#pragma once

#include <set>
#include <string>

#include "base/error.h"

namespace togguf::io {

// The file names in an index's weight_map, as it writes them. There is at least one.
std::set<std::string> read_shard_index(const Path& index);

}  // namespace togguf::io
