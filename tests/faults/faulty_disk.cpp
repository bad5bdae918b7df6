#include "tests/faults/faulty_disk.h"

#include <fcntl.h>
#include <liburing.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <mutex>
#include <thread>

#include "base/shape.h"
#include "io/transfer/transfer_queue.h"
#include "tests/support/scratch.h"

extern "C" {
int __real_open(const char* path, int flags, mode_t mode);
int __real_fcntl(int descriptor, int command, long argument);
ssize_t __real_pread(int descriptor, void* bytes, size_t size, off_t offset);
ssize_t __real_pwrite(int descriptor, const void* bytes, size_t size, off_t offset);
int __real_ftruncate(int descriptor, off_t size);
int __real_fallocate(int descriptor, int mode, off_t offset, off_t size);
int __real_rename(const char* from, const char* to);
int __real_unlink(const char* path);
int __real_link(const char* from, const char* to);
int __real_mkdir(const char* path, mode_t mode);
int __real_flock(int descriptor, int operation);
int __real_setxattr(const char* path, const char* name, const void* value, size_t size, int flags);
ssize_t __real_copy_file_range(int from, off_t* from_offset, int to, off_t* to_offset, size_t size, unsigned flags);
int __real_io_uring_submit_and_wait(io_uring* ring, unsigned count);
}

namespace togguf::test {
namespace {

std::mutex disk_mutex;
FaultyDisk* active_disk = nullptr;
std::atomic<int> plain_file_systems_error = 0;
std::atomic<int> ring_calls_left = -1;

bool plain_file_system_refuses() {
  if (plain_file_systems_error == 0) return false;
  errno = plain_file_systems_error;
  return true;
}

struct stat status_of(int descriptor) {
  struct stat status = {};
  fstat(descriptor, &status);
  return status;
}

std::string contents_of(int descriptor) { return contents("/proc/self/fd/" + std::to_string(descriptor)); }

size_t shortened(size_t size) {
  return size > io::block_size() ? round_up(size / 2, io::block_size()) : (size + 1) / 2;
}

// `call` is told whether to transfer less than was asked for.
template <typename Call>
ssize_t intercept(const Call& call) {
  const std::lock_guard lock(disk_mutex);
  const Fault fault = active_disk != nullptr ? active_disk->next_call() : Fault::none;
  if (fault != Fault::failure) return call(fault == Fault::short_transfer);
  errno = EIO;
  return -1;
}

// Leaves time for a journal between two writes.
void slow_down() {
  std::unique_lock lock(disk_mutex);
  const bool is_active = active_disk != nullptr;
  lock.unlock();
  if (is_active) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

FolderImage image_of(const Path& folder) {
  FolderImage image;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder);
    image[entry.is_directory() ? name + "/" : name] = entry.is_directory() ? "" : contents(entry);
  }
  return image;
}

void restore(const Path& folder, const FolderImage& image) {
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  for (const auto& [name, bytes] : image) {
    if (name.ends_with('/')) {
      std::filesystem::create_directory(folder / name);
    } else {
      std::ofstream(folder / name, std::ios::binary) << bytes;
    }
  }
}

PlainFileSystem::PlainFileSystem(int error) { plain_file_systems_error = error; }
PlainFileSystem::~PlainFileSystem() { plain_file_systems_error = 0; }

void refuse_ring_after(int calls) { ring_calls_left = calls; }

FaultyDisk::FaultyDisk(Path folder, Fault fault, size_t step) : folder_(std::move(folder)), fault_(fault), step_(step) {
  const std::lock_guard lock(disk_mutex);
  flushed_everything();
  active_disk = this;
}

FaultyDisk::~FaultyDisk() {
  const std::lock_guard lock(disk_mutex);
  active_disk = nullptr;
  for (const auto& [inode, descriptor] : descriptors_) close(descriptor);
}

// 0 for what has just gone.
ino_t FaultyDisk::hold(const Path& path) {
  const int descriptor = __real_open(path.c_str(), O_RDONLY, 0);
  if (descriptor < 0) return 0;
  const ino_t inode = status_of(descriptor).st_ino;
  if (!descriptors_.try_emplace(inode, descriptor).second) close(descriptor);
  return inode;
}

FaultyDisk::Names FaultyDisk::current_names() {
  Names names;
  for (std::vector<Path> folders = {folder_}; !folders.empty();) {
    const Path folder = folders.back();
    folders.pop_back();
    auto& entries = names[hold(folder)];
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename().string() + (entry.is_directory() ? "/" : "");
      if (const ino_t inode = hold(entry)) entries[name] = inode;
      if (name.ends_with('/')) folders.push_back(entry);
    }
  }
  return names;
}

FolderImage FaultyDisk::image(const Names& names, ino_t folder, bool flushed_only) const {
  FolderImage image;
  if (!names.contains(folder)) return image;
  for (const auto& [name, inode] : names.at(folder)) {
    if (name.ends_with('/')) {
      image[name];
      for (auto& [inner, bytes] : this->image(names, inode, flushed_only)) image[name + inner] = std::move(bytes);
      continue;
    }
    std::string& bytes = image[name] = contents_of(descriptors_.at(inode));
    if (!flushed_only) continue;
    const size_t size = bytes.size();
    bytes = flushed_contents_.contains(inode) ? flushed_contents_.at(inode) : "";
    bytes.resize(std::max(size, bytes.size()));
  }
  return image;
}

Fault FaultyDisk::next_call() {
  if (!images_.empty()) return Fault::failure;
  if (steps_++ != step_) return Fault::none;
  if (fault_ != Fault::power_cut) return fault_;
  const Names names = current_names();
  for (const bool flushed_only : {true, false}) {
    images_.push_back(image(flushed_names_, hold(folder_), flushed_only));
    images_.push_back(image(names, hold(folder_), flushed_only));
  }
  return Fault::failure;
}

void FaultyDisk::flushed(int descriptor) {
  const Names names = current_names();
  const struct stat status = status_of(descriptor);
  if (S_ISDIR(status.st_mode)) {
    if (names.contains(status.st_ino)) flushed_names_[status.st_ino] = names.at(status.st_ino);
  } else {
    flushed_contents_[status.st_ino] = contents_of(descriptor);
  }
}

void FaultyDisk::flushed_everything() {
  flushed_names_ = current_names();
  for (const auto& [inode, descriptor] : descriptors_) {
    if (S_ISREG(status_of(descriptor).st_mode)) flushed_contents_[inode] = contents_of(descriptor);
  }
}

extern "C" {

int __wrap_open(const char* path, int flags, mode_t mode) {
  return intercept([&](bool) { return __real_open(path, flags, mode); });
}

int __wrap_fcntl(int descriptor, int command, long argument) {
  if (command == F_SETFL && (argument & O_DIRECT) != 0 && plain_file_system_refuses()) return -1;
  return __real_fcntl(descriptor, command, argument);
}

ssize_t __wrap_pread(int descriptor, void* bytes, size_t size, off_t offset) {
  return intercept([&](bool cut) { return __real_pread(descriptor, bytes, cut ? shortened(size) : size, offset); });
}

ssize_t __wrap_pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  slow_down();
  return intercept([&](bool cut) { return __real_pwrite(descriptor, bytes, cut ? shortened(size) : size, offset); });
}

int __wrap_fsync(int descriptor) {
  return intercept([&](bool) {
    if (active_disk != nullptr) active_disk->flushed(descriptor);
    return 0;
  });
}

int __wrap_ftruncate(int descriptor, off_t size) {
  return intercept([&](bool) { return __real_ftruncate(descriptor, size); });
}

int __wrap_fallocate(int descriptor, int mode, off_t offset, off_t size) {
  return intercept(
      [&](bool) { return plain_file_system_refuses() ? -1 : __real_fallocate(descriptor, mode, offset, size); });
}

int __wrap_flock(int descriptor, int operation) {
  return intercept([&](bool) { return plain_file_system_refuses() ? -1 : __real_flock(descriptor, operation); });
}

int __wrap_setxattr(const char* path, const char* name, const void* value, size_t size, int flags) {
  return intercept(
      [&](bool) { return plain_file_system_refuses() ? -1 : __real_setxattr(path, name, value, size, flags); });
}

int __wrap_syncfs(int /*descriptor*/) {
  return intercept([&](bool) {
    if (active_disk != nullptr) active_disk->flushed_everything();
    return 0;
  });
}

ssize_t __wrap_copy_file_range(int from, off_t* from_offset, int to, off_t* to_offset, size_t size, unsigned flags) {
  return intercept([&](bool cut) {
    return __real_copy_file_range(from, from_offset, to, to_offset, cut ? shortened(size) : size, flags);
  });
}

int __wrap_link(const char* from, const char* to) {
  return intercept([&](bool) { return __real_link(from, to); });
}

int __wrap_mkdir(const char* path, mode_t mode) {
  return intercept([&](bool) { return __real_mkdir(path, mode); });
}

int __wrap_rename(const char* from, const char* to) {
  return intercept([&](bool) { return __real_rename(from, to); });
}

int __wrap_unlink(const char* path) {
  return intercept([&](bool) { return __real_unlink(path); });
}

int __wrap_io_uring_submit_and_wait(io_uring* ring, unsigned count) {
  if (ring_calls_left == 0) return -EBADF;
  if (ring_calls_left > 0) --ring_calls_left;
  for (unsigned index = ring->sq.sqe_head; index != ring->sq.sqe_tail; ++index) {
    io_uring_sqe& entry = ring->sq.sqes[index & (*ring->sq.kring_entries - 1)];
    if (entry.user_data == 0 || entry.opcode == IORING_OP_MADVISE) continue;
    if (entry.opcode == IORING_OP_WRITE) slow_down();
    const ssize_t size = intercept([&](bool cut) { return cut ? shortened(entry.len) : entry.len; });
    if (size < 0) {
      entry.fd = -1;
    } else {
      entry.len = size;
    }
  }
  return __real_io_uring_submit_and_wait(ring, count);
}

}  // extern "C"

}  // namespace togguf::test
