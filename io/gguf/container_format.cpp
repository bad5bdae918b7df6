#include "io/gguf/container_format.h"

#include <algorithm>

namespace togguf::io {
namespace {

constexpr size_t kMaxPackedPathBytes = 4095;
constexpr ptrdiff_t kMaxPackedDepth = 256;

}  // namespace

Path require_plain_path(std::string_view text, const Path& container) {
  if (text.size() > kMaxPackedPathBytes || std::ranges::count(text, '/') >= kMaxPackedDepth) {
    throw InputError(container, "has a path past the limits of {} bytes and {} levels", kMaxPackedPathBytes,
                     kMaxPackedDepth);
  }
  const Path path(text);
  const auto is_special = [](const Path& part) { return part.empty() || part == "." || part == ".." || part == "/"; };
  if (text.empty() || text.find('\0') != std::string_view::npos || text.starts_with('/') ||
      std::any_of(path.begin(), path.end(), is_special)) {
    throw InputError(container, "names '{}', which is not a plain path inside a folder", text);
  }
  return *path.begin();
}

ContainerContents read_container(std::span<const GgufFile> splits) {
  const Path& path = splits[0].file->path;
  const Metadata& metadata = splits[0].metadata;
  if (metadata.number(kContainerKey) != 1)
    throw InputError(path, "is not a container: it lacks the key {}", kContainerKey);
  ContainerContents contents;
  if (const Value* paths = metadata.find(kContainerPathsKey)) contents.paths = paths->texts();
  const auto modes_under = [&](std::string_view key) {
    const Value* modes = metadata.find(key);
    return modes != nullptr && modes->type() == ValueType::u32 ? modes->numbers() : std::vector<double>();
  };
  contents.modes = modes_under(kContainerModesKey);
  contents.folder_modes = modes_under(kContainerFolderModesKey);
  if (const std::vector<double> root = modes_under(kContainerRootModeKey); !root.empty()) contents.root_mode = root[0];
  if (const Value* folders = metadata.find(kContainerFoldersKey)) contents.folders = folders->texts();
  for (const GgufFile& split : splits) {
    for (const GgufTensor& tensor : split.tensors) contents.bytes.push_back(split.bytes_of(tensor));
  }
  if (contents.paths.size() != contents.bytes.size() || contents.modes.size() != contents.bytes.size()) {
    throw InputError(path, "has {} tensors, but {} paths and {} modes", contents.bytes.size(), contents.paths.size(),
                     contents.modes.size());
  }
  if (!contents.folder_modes.empty() && contents.folder_modes.size() != contents.folders.size()) {
    throw InputError(path, "has {} folders, but {} modes for them", contents.folders.size(),
                     contents.folder_modes.size());
  }
  for (const std::string_view name : contents.paths) contents.top_names.insert(require_plain_path(name, path));
  for (const std::string_view name : contents.folders) contents.top_names.insert(require_plain_path(name, path));
  return contents;
}

}  // namespace togguf::io
