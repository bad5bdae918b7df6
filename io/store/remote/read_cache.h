#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

namespace togguf::io {

class Blob;

// Spares a parser that reads a few bytes at a time a round trip for each. It keeps pages, in a bounded pool that all
// blobs share, and reads ahead of a reader that goes in order. Thread-safe.
class ReadCache {
 public:
  static constexpr uint64_t kPageBytes = 16 << 10;
  // Of all blobs together.
  static constexpr uint64_t kPoolBytes = 32 << 20;

  explicit ReadCache(const Blob& blob) : blob_(blob) {}
  ~ReadCache();
  ReadCache(const ReadCache&) = delete;
  ReadCache& operator=(const ReadCache&) = delete;

  void read(uint64_t offset, std::span<std::byte> bytes);
  // Fetches the pages that it lacks for such a read.
  void prefetch(uint64_t offset, uint64_t size);

 private:
  std::vector<std::byte> load_pages(uint64_t first, uint64_t end);
  uint64_t read_ahead(uint64_t missed, uint64_t needed_end);
  bool keep_whole();

  const Blob& blob_;
  std::mutex reading_;  // guards the rest, and keeps two readers from fetching the same pages
  uint64_t run_start_ = 0;
  uint64_t run_end_ = 0;
  unsigned jumps_ = 0;
  std::vector<std::byte> whole_;
};

}  // namespace togguf::io
