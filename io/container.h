#pragma once

#include <cstdint>
#include <string_view>

#include "io/gguf.h"

// A GGUF that carries a folder's files as tensors of bytes.
namespace togguf::io {

inline constexpr std::string_view kContainerKey = "togguf.container";
inline constexpr std::string_view kContainerArchitecture = "container";
// One item for each tensor, in the tensors' order, since a tensor's name is too short for many paths.
inline constexpr std::string_view kContainerPathsKey = "togguf.container.paths";
inline constexpr std::string_view kContainerModesKey = "togguf.container.modes";
// Every folder, so that empty ones come back too.
inline constexpr std::string_view kContainerFoldersKey = "togguf.container.folders";

struct ContainerTotals {
  uint64_t files = 0;
  uint64_t bytes = 0;
};

// `metadata` goes before the container's own keys. A symbolic link to a file is stored as that file.
ContainerTotals pack_folder(const Path& folder, Metadata metadata, const Path& output);

// Refuses what unpack_container would for its keys. Returns the number of files.
size_t check_container(std::span<const GgufFile> splits);

// Makes `folder` if need be. Writes nothing outside it, and replaces nothing in it.
ContainerTotals unpack_container(const Path& container, const Path& folder);

}  // namespace togguf::io
