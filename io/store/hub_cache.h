#pragma once

#include <optional>
#include <string>

#include "base/error.h"

namespace togguf::io {

// `source` itself if it exists, else the snapshot of "org/name" or "org/name@revision" in the local Hugging Face cache.
// A repository's folder in a cache stands for its snapshot too. A partial snapshot is refused with the names of all
// that it lacks.
Path locate_source(const Path& source);

// "org/name" if `folder` is a snapshot in a Hugging Face cache.
std::optional<std::string> repository_of(const Path& folder);

}  // namespace togguf::io
