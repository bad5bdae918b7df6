#pragma once

#include <set>
#include <string_view>

#include "io/gguf/gguf.h"

// A GGUF that carries a folder's files as tensors of bytes.
namespace togguf::io {

inline constexpr std::string_view kContainerKey = "togguf.container";
inline constexpr std::string_view kContainerArchitecture = "container";
// One item for each tensor, in the tensors' order, since a tensor's name is too short for many paths.
inline constexpr std::string_view kContainerPathsKey = "togguf.container.paths";
inline constexpr std::string_view kContainerModesKey = "togguf.container.modes";
// Every folder, so that empty ones come back too.
inline constexpr std::string_view kContainerFoldersKey = "togguf.container.folders";
// Only where a folder has another mode than the usual one: one item for each.
inline constexpr std::string_view kContainerFolderModesKey = "togguf.container.folder_modes";
// Only where others could not read the packed folder itself.
inline constexpr std::string_view kContainerRootModeKey = "togguf.container.root_mode";

struct ContainerContents {
  std::vector<std::string_view> paths;
  std::vector<double> modes;
  std::vector<std::string_view> folders;
  std::vector<double> folder_modes;  // empty if none were stored
  std::optional<double> root_mode;
  std::vector<ByteRange> bytes;
  std::set<Path> top_names;
};

// Refuses a path past the limits, and one that could lead out of a folder. Returns its first part.
Path require_plain_path(std::string_view text, const Path& container);

// Refuses keys that do not fit the tensors, and a path that could lead out of a folder. Points into `splits`.
ContainerContents read_container(std::span<const GgufFile> splits);

}  // namespace togguf::io
