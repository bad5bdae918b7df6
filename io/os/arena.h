#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

namespace togguf::io {

// A fixed stretch of memory, handed out in whole blocks and reused, because the first touch of a page is slow.
// Not thread-safe.
class Arena {
 public:
  explicit Arena(uint64_t size);
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Sizes are multiples of block_size().
  bool has_room(uint64_t size) const;
  // Needs has_room(size).
  std::span<std::byte> take(uint64_t size);
  void give_back(std::span<std::byte> taken);

  std::span<std::byte> memory() const { return memory_; }

 private:
  std::span<std::byte> memory_;
  std::map<std::byte*, uint64_t> free_;
};

}  // namespace togguf::io
