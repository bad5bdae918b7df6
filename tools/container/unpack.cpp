#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/stopwatch.h"
#include "io/gguf/container_format.h"
#include "io/os/lock.h"
#include "io/os/new_file.h"
#include "io/store/output_guard.h"
#include "tools/container/container.h"

namespace togguf::tools {
namespace {

uint32_t permission_bits(double stored) { return static_cast<uint32_t>(stored) & 0777; }

// Inside the target. Files gather here, and move up once all are whole.
Path staging_name(const io::ContainerContents& contents) {
  std::string name = ".togguf-unpack";
  while (contents.top_names.contains(name) || contents.top_names.contains(name + ".lock")) name += '_';
  return name;
}

bool holds_bytes(const Path& path, const io::ByteRange& bytes) {
  constexpr uint64_t kStep = 1 << 20;
  if (!is_regular_file(symlink_status(path)) || file_size(path) != bytes.size) return false;
  const io::File present = io::File::open_to_read(path);
  const io::File packed = io::File::open_to_read(bytes.file->path);
  for (uint64_t at = 0; at < bytes.size; at += kStep) {
    const size_t size = std::min(kStep, bytes.size - at);
    if (present.read_at(at, size) != packed.read_at(bytes.offset + at, size)) return false;
  }
  return true;
}

// The top names that are in `folder` already. Refuses one that does not hold what the container does.
std::set<Path> names_in_place(const io::ContainerContents& contents, const Path& folder) {
  std::set<Path> present;
  for (const Path& name : contents.top_names) {
    if (io::is_present(folder / name)) present.insert(name);
  }
  const auto require = [&](const Path& name, const auto& is_right) {
    const Path top = *name.begin();
    if (present.contains(top) && (is_symlink(folder / top) || !is_right(folder / name))) {
      throw InputError(folder / top, "exists already; unpack into another folder");
    }
  };
  for (const std::string_view name : contents.folders) {
    require(name, [](const Path& path) { return is_directory(symlink_status(path)); });
  }
  for (size_t i = 0; i < contents.paths.size(); ++i) {
    require(contents.paths[i], [&](const Path& path) { return holds_bytes(path, contents.bytes[i]); });
  }
  return present;
}

// `staging` is new and gets no link, so no path can lead out of it.
void write_contents(const io::ContainerContents& contents, const std::set<Path>& in_place, const Path& staging) {
  const auto is_wanted = [&](const Path& name) { return !in_place.contains(*name.begin()); };
  for (size_t i = 0; i < contents.folders.size(); ++i) {
    if (!is_wanted(contents.folders[i])) continue;
    const Path path = staging / contents.folders[i];
    std::filesystem::create_directories(path);
    // The owner's own bits come last, as a read-only folder can be neither filled nor moved.
    if (!contents.folder_modes.empty())
      std::ignore = chmod(path.c_str(), permission_bits(contents.folder_modes[i]) | S_IRWXU);
  }
  for (size_t i = 0; i < contents.paths.size(); ++i) {
    if (!is_wanted(contents.paths[i])) continue;
    const Path path = staging / contents.paths[i];
    std::filesystem::create_directories(path.parent_path());
    const io::File file(path, O_WRONLY | O_CREAT | O_EXCL);
    const io::ByteRange& bytes = contents.bytes[i];
    io::copy_bytes(io::File::open_to_read(bytes.file->path), bytes.offset, bytes.size, file, 0);
    // Some file systems have no modes.
    std::ignore = fchmod(file.descriptor(), permission_bits(contents.modes[i]));
  }
  const io::File folder(staging, O_RDONLY | O_DIRECTORY);
  if (syncfs(folder.descriptor()) != 0) throw SystemError(staging, "flush to disk");
}

// Inner folders come later in the list, and go first.
void restrict_folders(const io::ContainerContents& contents, const Path& folder) {
  for (size_t i = contents.folder_modes.size(); i-- > 0;) {
    const uint32_t mode = permission_bits(contents.folder_modes[i]);
    if ((mode & S_IRWXU) != S_IRWXU) std::ignore = chmod((folder / contents.folders[i]).c_str(), mode);
  }
}

void require_inputs_outside(const io::InputLog& inputs, const Path& staging) {
  io::OutputGuard(inputs).require_safe_beside(staging);
  for (const Path& input : inputs.paths()) {
    if (!io::is_remote(input) &&
        *canonical(input).lexically_relative(weakly_canonical(absolute(staging))).begin() != "..") {
      throw InputError(Code{"output-is-input"}, input, "lies where unpacking gathers its files; move it elsewhere");
    }
  }
}

}  // namespace

ContainerReport unpack(const UnpackOptions& options) {
  const Stopwatch stopwatch;
  const Path& folder = options.folder;
  const io::InputLog inputs;
  const std::vector<io::GgufFile> splits = io::read_gguf_splits(options.container);
  const io::ContainerContents contents = io::read_container(splits);
  const uint32_t mode = permission_bits(contents.root_mode.value_or(0777)) | S_IRWXU;
  if (mkdir(folder.c_str(), mode) != 0 && errno != EEXIST) throw SystemError(folder, "create");
  const Path staging = folder / staging_name(contents);
  require_inputs_outside(inputs, staging);
  const io::Lock lock(staging);
  const std::set<Path> in_place = names_in_place(contents, folder);

  remove_all(staging);
  if (mkdir(staging.c_str(), S_IRWXU) != 0) throw SystemError(staging, "create");
  try {
    write_contents(contents, in_place, staging);
    for (const io::GgufFile& split : splits) split.file->require_unchanged();
  } catch (...) {
    remove_all(staging);
    throw;
  }
  for (const Path& name : contents.top_names) {
    if (!in_place.contains(name)) std::filesystem::rename(staging / name, folder / name);
  }
  restrict_folders(contents, folder);
  remove_all(staging);
  io::sync_folder(folder);

  ContainerReport report = {.output = folder, .files = contents.bytes.size()};
  for (const io::ByteRange& bytes : contents.bytes) report.bytes += bytes.size;
  report.totals = {.seconds = stopwatch.seconds(), .bytes_read = report.bytes, .bytes_written = report.bytes};
  return report;
}

}  // namespace togguf::tools
