#pragma once

#include <optional>
#include <string>

#include "io/error.h"

namespace togguf::io {

// `source` itself if it exists, else the snapshot of "org/name" in the local Hugging Face cache.
Path locate_source(const Path& source);

// "org/name" if `folder` is a snapshot in a Hugging Face cache.
std::optional<std::string> repository_of(const Path& folder);

}  // namespace togguf::io
