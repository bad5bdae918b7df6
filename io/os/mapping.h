#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "io/os/file.h"

namespace togguf::io {

// Shows the file's bytes from `offset` at `place`, instead of what was mapped there. Both are aligned to blocks.
void map_at(std::span<std::byte> place, const File& file, uint64_t offset);
// Drops the pages and keeps the addresses reserved.
void unmap_at(std::span<std::byte> place) noexcept;

// Whether most of a sample of the ranges is in the page cache.
bool mostly_cached(std::span<const ByteRange> sample);
// Whether it lies on tmpfs.
bool is_in_memory(const File& file);

// A mapped file that shrinks raises SIGBUS. While a guard lives, such a read within its region gives zeros instead,
// and trips the guard. Any other SIGBUS goes to the action that the process had, which returns with the last guard.
class MappingGuard {
 public:
  explicit MappingGuard(std::span<std::byte> region);
  ~MappingGuard();
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;

  bool tripped() const;
  // Puts the handler back in front, in case the host has set another meanwhile. A guard must be alive.
  static void renew();

 private:
  size_t slot_ = 0;
};

}  // namespace togguf::io
