#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "base/error.h"

namespace togguf::test {

enum class Fault { none, failure, short_transfer, power_cut };

// All that is under a folder, by relative path. A folder's ends in "/".
using FolderImage = std::map<std::string, std::string>;

FolderImage image_of(const Path& folder);
void restore(const Path& folder, const FolderImage& image);

// While it lives, the product's system calls pass through it (the linker's --wrap), and call number `step` meets the
// fault. It also keeps track of what in `folder` has been flushed.
class FaultyDisk {
 public:
  FaultyDisk(Path folder, Fault fault, size_t step);
  ~FaultyDisk();
  FaultyDisk(const FaultyDisk&) = delete;
  FaultyDisk& operator=(const FaultyDisk&) = delete;

  bool struck() const { return steps_ > step_; }
  // What the folder may hold after the power cut: only what was flushed; the newest names with only flushed contents;
  // flushed names with the newest contents; and everything, as after a kill.
  const std::vector<FolderImage>& after_power_cut() const { return images_; }

  // For the wrappers. After a power cut, every call fails.
  Fault next_call();
  void flushed(int descriptor);
  void flushed_everything();

 private:
  // The entries of each folder. A folder's name ends in "/".
  using Names = std::map<ino_t, std::map<std::string, ino_t>>;
  Names current_names();
  ino_t hold(const Path& path);
  FolderImage image(const Names& names, ino_t folder, bool flushed_only) const;

  Path folder_;
  Fault fault_;
  size_t step_;
  size_t steps_ = 0;
  std::map<ino_t, int> descriptors_;  // keep removed files readable, and their numbers from being used again
  Names flushed_names_;
  std::map<ino_t, std::string> flushed_contents_;
  std::vector<FolderImage> images_;
};

// While it lives, O_DIRECT, fallocate, flock and extended attributes are refused with `error`, as on some cluster file
// systems.
struct PlainFileSystem {
  explicit PlainFileSystem(int error);
  ~PlainFileSystem();
  PlainFileSystem(const PlainFileSystem&) = delete;
  PlainFileSystem& operator=(const PlainFileSystem&) = delete;
};

// Lets that many calls of io_uring_submit_and_wait pass, and refuses all later ones. Negative: refuses none.
void refuse_ring_after(int calls);

}  // namespace togguf::test
