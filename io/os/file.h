#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace togguf::io {

class Blob;

// Whether it starts with hf:// or s3://. Such a path can be read, listed and joined, but lexically_normal() spoils it.
bool is_remote(const Path& path);

// An open descriptor, or a remote file to read. Every failure names the path. Reads and writes are thread-safe.
class File {
 public:
  File() = default;
  // `flags` as for open(2). Refuses a folder, a pipe or a device unless O_DIRECTORY asks for a folder.
  File(Path path, int flags);
  static File open_to_read(const Path& path);
  // Adds O_DIRECT where the file system has it.
  static File open_direct(const Path& path, int flags);
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  const Path& path() const { return path_; }
  // A file that is read from a server has a blob and no descriptor.
  int descriptor() const { return descriptor_; }
  const std::shared_ptr<const Blob>& blob() const { return blob_; }
  uint64_t size() const;

  // These transfer every byte or throw.
  void read_at(uint64_t offset, std::span<std::byte> bytes) const;
  std::string read_at(uint64_t offset, size_t size) const;
  void write_at(uint64_t offset, std::string_view bytes) const;

  void resize(uint64_t size) const;
  // Takes the disk space now, where the file system can.
  void preallocate(uint64_t size) const;
  void sync() const;

 private:
  Path path_;
  int descriptor_ = -1;
  std::shared_ptr<const Blob> blob_;
};

// The whole file. A larger one than `limit` bytes is refused.
std::string read_file(const Path& path, uint64_t limit);
// As Python reads text: without a byte order mark, and with "\n" for "\r\n" and "\r".
std::string read_text(const Path& path, uint64_t limit);

// Whether the errno is a file system's way to say that it lacks a call.
bool means_unsupported(int error);

// Makes the folder's list of names survive a power cut.
void sync_folder(const Path& path);
// Renames, and makes the new name survive a power cut.
void rename_durably(const Path& from, const Path& to);
// `path` holds its old bytes or the new ones at any moment. Works through replacement_path(path).
void replace_file(const Path& path, std::string_view bytes);
Path replacement_path(const Path& path);
// A missing file is no error.
void remove_file(const Path& path);

// True for a dangling link too: that is a download that stopped, which reading it reports.
bool is_present(const Path& path);
// These follow links. Unlike std::filesystem, they take remote paths too.
bool is_file(const Path& path);
bool is_folder(const Path& path);
std::set<std::string> names_in_folder(const Path& folder);

// The folder that holds `path`, which is "." for a bare name.
Path folder_of(const Path& path);

// An input file as it was when its header was read. It stays closed until its bytes are needed.
struct SourceFile {
  Path path;
  uint64_t size = 0;
  int64_t modified_ns = 0;
  int64_t changed_ns = 0;  // of the inode, which no copying tool can set
  uint64_t inode = 0;
  std::shared_ptr<const Blob> blob = {};  // of a file on a server, whose version stands for the times and the inode

  static std::shared_ptr<const SourceFile> describe(const File& file);
  // Refuses a local file that has been written or replaced. A blob refuses that with each read.
  void require_unchanged() const;
  // Whether it may have been written all the same: chmod looks like a write that puts the old time back.
  bool was_touched() const;
};

struct ByteRange {
  std::shared_ptr<const SourceFile> file;
  uint64_t offset = 0;
  uint64_t size = 0;

  uint64_t end() const { return offset + size; }
  ByteRange part(uint64_t start, uint64_t count) const { return {file, offset + start, count}; }
};

}  // namespace togguf::io
