#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "io/gguf/gguf.h"
#include "io/os/lock.h"
#include "io/os/new_file.h"
#include "tools/container/container.h"

namespace togguf::tools {
namespace {

// `staging` is new and gets no link, so no path can lead out of it.
void write_contents(const io::ContainerContents& contents, const Path& staging) {
  for (const std::string_view name : contents.folders) std::filesystem::create_directories(staging / name);
  for (size_t i = 0; i < contents.paths.size(); ++i) {
    const Path path = staging / contents.paths[i];
    std::filesystem::create_directories(path.parent_path());
    const io::File file(path, O_WRONLY | O_CREAT | O_EXCL);
    const io::ByteRange& bytes = contents.bytes[i];
    io::copy_bytes(io::File::open_to_read(bytes.file->path), bytes.offset, bytes.size, file, 0);
    // Some file systems have no modes.
    std::ignore = fchmod(file.descriptor(), static_cast<uint32_t>(contents.modes[i]) & 0777);
  }
  const io::File folder(staging, O_RDONLY | O_DIRECTORY);
  if (syncfs(folder.descriptor()) != 0) throw SystemError(staging, "flush to disk");
}

}  // namespace

ContainerTotals unpack_container(const Path& container, const Path& folder) {
  const std::vector<io::GgufFile> splits = io::read_gguf_splits(container);
  const io::ContainerContents contents = io::read_container(splits);
  if (mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) throw SystemError(folder, "create");
  const Path staging = folder / io::kContainerStagingName;
  const io::Lock lock(staging);
  for (const Path& name : contents.top_names) {
    if (io::is_present(folder / name)) throw InputError(folder / name, "exists already; unpack into another folder");
  }

  remove_all(staging);
  if (mkdir(staging.c_str(), 0700) != 0) throw SystemError(staging, "create");
  try {
    write_contents(contents, staging);
    for (const io::GgufFile& split : splits) split.file->require_unchanged();
  } catch (...) {
    remove_all(staging);
    throw;
  }
  for (const Path& name : contents.top_names) std::filesystem::rename(staging / name, folder / name);
  remove_all(staging);

  ContainerTotals totals{.files = contents.bytes.size()};
  for (const io::ByteRange& bytes : contents.bytes) totals.bytes += bytes.size;
  return totals;
}

}  // namespace togguf::tools
