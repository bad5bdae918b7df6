#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "io/os/file.h"

namespace togguf::pipeline {

// Lays a job's reads, or its writes, out in one buffer: ranges that touch are joined, and each is widened to whole
// blocks.
class BufferLayout {
 public:
  struct Extent {
    io::ByteRange range;
    uint64_t place;      // in the buffer, of the range's first block
    size_t first_range;  // its index among those given

    uint64_t aligned_offset() const;
    uint64_t aligned_size() const;
  };

  explicit BufferLayout(std::span<const io::ByteRange> ranges);

  const std::vector<Extent>& extents() const { return extents_; }
  uint64_t buffer_bytes() const;
  uint64_t file_bytes() const;
  // Where each of the ranges lies in `buffer`.
  std::vector<std::byte*> pointers(std::byte* buffer) const;

 private:
  std::vector<Extent> extents_;
  std::vector<uint64_t> places_;
};

}  // namespace togguf::pipeline
