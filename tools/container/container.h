#pragma once

#include <cstdint>
#include <string_view>

#include "io/gguf/container_format.h"

namespace togguf::tools {

struct ContainerTotals {
  uint64_t files = 0;
  uint64_t bytes = 0;
};

// `metadata` goes before the container's own keys. A symbolic link to a file is stored as that file.
ContainerTotals pack_folder(const Path& folder, Metadata metadata, const Path& output);

// Makes `folder` if need be. Writes nothing outside it, and replaces nothing in it.
ContainerTotals unpack_container(const Path& container, const Path& folder);

}  // namespace togguf::tools
