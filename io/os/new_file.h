#pragma once

#include "io/os/file.h"

namespace togguf::io {

// Copies in fixed memory, inside the kernel where it can, which on some file systems shares the blocks.
void copy_bytes(const File& from, uint64_t from_offset, uint64_t size, const File& to, uint64_t to_offset);

// A file that is written as "TARGET.unfinished" and replaces TARGET only when whole. Otherwise it is removed.
// The caller holds the Lock on TARGET.
class NewFile {
 public:
  explicit NewFile(Path target);
  ~NewFile();
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  const File& file() const { return file_; }

  // Writes a GGUF's header last, so that what an interruption leaves behind never loads.
  void finish(std::string_view header);

 private:
  Path target_;
  File file_;
};

}  // namespace togguf::io
