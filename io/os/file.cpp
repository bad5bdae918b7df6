#include "io/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/text.h"
#include "io/os/input_log.h"
#include "io/store/excerpts.h"
#include "io/store/remote/blob.h"
#include "io/store/remote/read_cache.h"
#include "io/store/remote/remote.h"

namespace togguf::io {
namespace {

struct stat status_of(const File& file) {
  struct stat status = {};
  if (fstat(file.descriptor(), &status) != 0) throw SystemError(file.path(), "examine");
  return status;
}

int64_t nanoseconds_of(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

// For a remote path, the cached copy.
Path local_place_of(const Path& path) { return is_remote(path) ? open_remote(path).copy : path; }

}  // namespace

bool is_remote(const Path& path) { return path.native().starts_with("hf://") || path.native().starts_with("s3://"); }

File::File(Path path, int flags) : File() {
  path_ = std::move(path);
  if (is_remote(path_)) {
    if (flags != O_RDONLY) throw InputError(path_, "is remote, and cannot be written in place");
    InputLog::note(path_);
    blob_ = open_remote(path_).blob;
    if (blob_) return;
  }
  if (flags == O_RDONLY && Excerpts::stand_in_size(path_)) return;
  const Path place = local_place_of(path_);
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(place.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
  if (descriptor_ < 0) throw SystemError(path_, (flags & O_CREAT) != 0 ? "create" : "open");
  if ((flags & O_DIRECTORY) == 0 && !S_ISREG(status_of(*this).st_mode)) throw InputError(path_, "is not a file");
  if ((flags & (O_ACCMODE | O_DIRECTORY)) == O_RDONLY) InputLog::note(place);
  // io_uring would honour the flag, and fail where it should wait.
  if (fcntl(descriptor_, F_SETFL, flags) != 0) throw SystemError(path_, "open");
}

File File::open_to_read(const Path& path) { return {path, O_RDONLY}; }

File File::open_direct(const Path& path, int flags) {
  File file(path, flags);
  if (!file.blob_ && fcntl(file.descriptor_, F_SETFL, flags | O_DIRECT) != 0 && !means_unsupported(errno)) {
    throw SystemError(path, "open");
  }
  return file;
}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(blob_, other.blob_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t File::size() const {
  if (blob_) return blob_->size();
  return descriptor_ < 0 ? Excerpts::stand_in_size(path_).value_or(0) : status_of(*this).st_size;
}

void File::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  if (blob_) return blob_->cache().read(offset, bytes);
  if (Excerpts::replay(path_, offset, bytes)) return;
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(descriptor_, &bytes[done], bytes.size() - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw SystemError(path_, "read");
    if (count == 0) {
      throw InputError(path_, "ends before byte {}; the file is truncated, so download it again",
                       offset + bytes.size());
    }
    done += count;
  }
  Excerpts::record(path_, offset, bytes);
}

std::string File::read_at(uint64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  read_at(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void File::write_at(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw SystemError(path_, "write", count == 0 ? ENOSPC : errno);
    bytes.remove_prefix(count);
    offset += count;
  }
}

void File::resize(uint64_t size) const {
  if (ftruncate(descriptor_, size) != 0) throw SystemError(path_, "set its size to " + format_bytes(size));
}

// Not posix_fallocate, which writes to every block where the file system lacks the call.
void File::preallocate(uint64_t size) const {
  while (fallocate(descriptor_, 0, 0, size) != 0) {
    if (means_unsupported(errno)) return resize(size);
    if (errno != EINTR) throw SystemError(path_, "make room for " + format_bytes(size));
  }
}

void File::sync() const {
  if (fsync(descriptor_) != 0) throw SystemError(path_, "flush to disk");
}

std::string read_file(const Path& path, uint64_t limit) {
  const File file = File::open_to_read(path);
  const uint64_t size = file.size();
  if (size > limit) throw InputError(path, "has {}; the limit is {}", format_bytes(size), format_bytes(limit));
  return file.read_at(0, size);
}

std::string read_text(const Path& path, uint64_t limit) { return as_python_text(read_file(path, limit)); }

bool means_unsupported(int error) {
  constexpr int kKernelNotSupported = 524;  // ENOTSUPP, which is meant to stay inside the kernel
  return error == ENOSYS || error == EOPNOTSUPP || error == EINVAL || error == kKernelNotSupported;
}

void sync_folder(const Path& path) {
  const File folder(path, O_RDONLY | O_DIRECTORY);
  // Some network file systems cannot flush a folder.
  if (fsync(folder.descriptor()) != 0 && !means_unsupported(errno)) throw SystemError(folder.path(), "flush to disk");
}

void rename_durably(const Path& from, const Path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) throw SystemError(from, "rename it to " + to.string());
  sync_folder(folder_of(to));
}

Path replacement_path(const Path& path) { return path.string() + ".togguf-new"; }

void replace_file(const Path& path, std::string_view bytes) {
  const File file(replacement_path(path), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  file.write_at(0, bytes);
  file.sync();
  rename_durably(file.path(), path);
}

void remove_file(const Path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) throw SystemError(path, "remove");
}

bool is_present(const Path& path) {
  return is_remote(path) ? has_remote_file(path) : std::filesystem::exists(std::filesystem::symlink_status(path));
}

bool is_file(const Path& path) {
  if (Excerpts::stand_in_size(path)) return true;
  std::error_code ignored;
  return is_remote(path) ? has_remote_file(path) : std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return is_remote(path) ? is_remote_folder(path) : std::filesystem::is_directory(path, ignored);
}

std::set<std::string> names_in_folder(const Path& folder) {
  if (is_remote(folder)) return list_remote_folder(folder);
  std::error_code error;
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) names.insert(entry.path().filename());
  if (error) throw SystemError(folder, "list", error.value());
  return names;
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

std::shared_ptr<const SourceFile> SourceFile::describe(const File& file) {
  if (file.descriptor() < 0) {  // on a server, or known from excerpts alone
    return std::make_shared<const SourceFile>(
        SourceFile{.path = file.path(), .size = file.size(), .blob = file.blob()});
  }
  const struct stat status = status_of(file);
  return std::make_shared<const SourceFile>(SourceFile{.path = file.path(),
                                                       .size = static_cast<uint64_t>(status.st_size),
                                                       .modified_ns = nanoseconds_of(status.st_mtim),
                                                       .changed_ns = nanoseconds_of(status.st_ctim),
                                                       .inode = status.st_ino});
}

void SourceFile::require_unchanged() const {
  if (blob) return;
  const auto now = describe(File::open_to_read(path));
  if (now->size != size) {
    throw InputError(path, "had {} bytes when the run began and now has {}; run again once it is whole", size,
                     now->size);
  }
  // Some FUSE mounts number their inodes anew as they go.
  const bool is_replaced = now->inode != inode && now->changed_ns != changed_ns;
  if (now->modified_ns != modified_ns || is_replaced) throw InputError(path, "was modified during the run; run again");
}

bool SourceFile::was_touched() const {
  struct stat status = {};
  return !blob && (stat(local_place_of(path).c_str(), &status) != 0 || nanoseconds_of(status.st_ctim) != changed_ns);
}

}  // namespace togguf::io
