#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "io/os/mapping.h"
#include "io/transfer/transfer_queue.h"
#include "pipeline/stream/buffer_layout.h"

namespace togguf::pipeline {

// Brings source bytes into a region of memory, by direct reads or by mapping them there, with few files open.
class SourceReader {
 public:
  using OpenFiles = std::vector<std::shared_ptr<const io::File>>;

  SourceReader(std::span<std::byte> region, bool mapped);

  // The file of each extent, which stays open while the result lives. Nothing if that would open too many, unless the
  // caller `insists`. For one thread only.
  std::optional<OpenFiles> open(const BufferLayout& reads, bool insists);

  // The rest is thread-safe. `place` is a part of the region.
  std::vector<io::Transfer> transfers(const BufferLayout& reads, const OpenFiles& files,
                                      std::span<std::byte> place) const;
  // Throws if what was computed from `reads` may have seen a mapped file shrink.
  void require_intact(const BufferLayout& reads) const;
  void drop(std::span<std::byte> place) const noexcept;

 private:
  std::optional<io::MappingGuard> guard_;  // when mapped
  std::map<const io::SourceFile*, std::shared_ptr<const io::File>> open_;
  size_t most_open_;
};

}  // namespace togguf::pipeline
