#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "io/container.h"
#include "io/gguf.h"
#include "io/lock.h"
#include "io/new_file.h"

namespace togguf::io {
namespace {

// Inside the target. Files gather here, and move up once all are whole.
constexpr std::string_view kStagingName = ".togguf-unpack";
constexpr size_t kMaxPackedPathBytes = 4095;
constexpr ptrdiff_t kMaxPackedDepth = 256;

struct ContainerContents {
  std::vector<std::string_view> paths;
  std::vector<double> modes;
  std::vector<std::string_view> folders;
  std::vector<ByteRange> bytes;
  std::set<Path> top_names;
};

// Returns its first part.
Path require_plain_path(std::string_view text, const Path& container) {
  if (text.size() > kMaxPackedPathBytes || std::ranges::count(text, '/') >= kMaxPackedDepth) {
    throw InputError(container, "has a path past the limits of {} bytes and {} levels", kMaxPackedPathBytes,
                     kMaxPackedDepth);
  }
  const Path path(text);
  const auto is_special = [](const Path& part) { return part.empty() || part == "." || part == ".." || part == "/"; };
  if (text.empty() || text.find('\0') != std::string_view::npos || text.starts_with('/') ||
      text.starts_with(kStagingName) || std::any_of(path.begin(), path.end(), is_special)) {
    throw InputError(container, "names '{}', which is not a plain path inside a folder", text);
  }
  return *path.begin();
}

ContainerContents contents_of(std::span<const GgufFile> splits) {
  const Path& path = splits[0].file->path;
  const Metadata& metadata = splits[0].metadata;
  if (metadata.number(kContainerKey) != 1)
    throw InputError(path, "is not a container: it lacks the key {}", kContainerKey);
  ContainerContents contents;
  if (const Value* paths = metadata.find(kContainerPathsKey)) contents.paths = paths->texts();
  if (const Value* modes = metadata.find(kContainerModesKey); modes != nullptr && modes->type() == ValueType::u32)
    contents.modes = modes->numbers();
  if (const Value* folders = metadata.find(kContainerFoldersKey)) contents.folders = folders->texts();
  for (const GgufFile& split : splits) {
    for (const GgufTensor& tensor : split.tensors) contents.bytes.push_back(split.bytes_of(tensor));
  }
  if (contents.paths.size() != contents.bytes.size() || contents.modes.size() != contents.bytes.size()) {
    throw InputError(path, "has {} tensors, but {} paths and {} modes", contents.bytes.size(), contents.paths.size(),
                     contents.modes.size());
  }
  for (const std::string_view name : contents.paths) contents.top_names.insert(require_plain_path(name, path));
  for (const std::string_view name : contents.folders) contents.top_names.insert(require_plain_path(name, path));
  return contents;
}

// `staging` is new and gets no link, so no path can lead out of it.
void write_contents(const ContainerContents& contents, const Path& staging) {
  for (const std::string_view name : contents.folders) std::filesystem::create_directories(staging / name);
  for (size_t i = 0; i < contents.paths.size(); ++i) {
    const Path path = staging / contents.paths[i];
    std::filesystem::create_directories(path.parent_path());
    const File file(path, O_WRONLY | O_CREAT | O_EXCL);
    const ByteRange& bytes = contents.bytes[i];
    copy_bytes(File::open_to_read(bytes.file->path), bytes.offset, bytes.size, file, 0);
    // Some file systems have no modes.
    std::ignore = fchmod(file.descriptor(), static_cast<uint32_t>(contents.modes[i]) & 0777);
  }
  const File folder(staging, O_RDONLY | O_DIRECTORY);
  if (syncfs(folder.descriptor()) != 0) throw SystemError(staging, "flush to disk");
}

}  // namespace

size_t check_container(std::span<const GgufFile> splits) { return contents_of(splits).paths.size(); }

ContainerTotals unpack_container(const Path& container, const Path& folder) {
  const std::vector<GgufFile> splits = read_gguf_splits(container);
  const ContainerContents contents = contents_of(splits);
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) throw SystemError(folder, "create");
  const Path staging = folder / kStagingName;
  const Lock lock(staging);
  for (const Path& name : contents.top_names) {
    if (is_present(folder / name)) throw InputError(folder / name, "exists already; unpack into another folder");
  }

  remove_all(staging);
  if (mkdir(staging.c_str(), 0700) != 0) throw SystemError(staging, "create");
  try {
    write_contents(contents, staging);
    for (const GgufFile& split : splits) split.file->require_unchanged();
  } catch (...) {
    remove_all(staging);
    throw;
  }
  for (const Path& name : contents.top_names) std::filesystem::rename(staging / name, folder / name);
  remove_all(staging);

  ContainerTotals totals{.files = contents.bytes.size()};
  for (const ByteRange& bytes : contents.bytes) totals.bytes += bytes.size;
  return totals;
}

}  // namespace togguf::io
