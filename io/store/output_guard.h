#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "io/os/input_log.h"

namespace togguf::io {

// Keeps a command's outputs off its inputs. Every command that writes asks it about each output first.
class OutputGuard {
 public:
  OutputGuard() = default;
  // Guards what the log holds now. A folder whose config.json or tokenizer was read is guarded whole, but for its
  // GGUFs.
  explicit OutputGuard(const InputLog& log);

  // Refuses an output in a missing folder, one that is anything but a file, and one that would replace an input,
  // itself or by one of the files that togguf keeps beside it as it works.
  void require_safe(const Path& output) const;
  // The same for an output that an earlier run wrote, and so may lie in a checkpoint's folder.
  void require_unread(const Path& output) const;
  // For a file that is changed on purpose: only what lies beside it is looked at.
  void require_safe_beside(const Path& output) const;
  // For an s3:// output.
  void require_safe_object(const Path& url) const;

 private:
  using FileId = std::pair<uint64_t, uint64_t>;  // device and inode

  std::set<FileId> files_;
  std::set<Path> remote_files_;
  std::set<Path> checkpoint_folders_;
  std::map<Path, Path> input_beside_;  // by the output whose work file it would be taken for
};

}  // namespace togguf::io
