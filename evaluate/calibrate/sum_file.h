#pragma once

#include <span>
#include <string>
#include <vector>

#include "io/os/file.h"

namespace togguf::evaluate {

// Blocks of running sums, on disk, since a large model's do not fit in memory. Each block has two places. The one that
// the last save() names is not written again before the next, so a crash at any moment leaves that state whole.
class SumFile {
 public:
  // How far the sums have come.
  struct Position {
    uint64_t chunks = 0;
    uint64_t batch_chunks = 0;
  };

  // Goes on from what was saved at `path` with the same identity and sizes. Otherwise every block holds zeros.
  SumFile(const Path& path, std::string identity, const std::vector<uint64_t>& block_bytes);

  static uint64_t disk_bytes(const std::vector<uint64_t>& block_bytes);
  static Path journal_of(const Path& path);
  static void remove(const Path& path);

  const Position& saved() const { return position_; }
  // Whether saved sums were there that belong to other work.
  bool discarded_other_work() const { return discarded_; }

  // These two are thread-safe for different blocks.
  void read(size_t block, std::span<std::byte> bytes) const;
  void write(size_t block, std::span<const std::byte> bytes);

  void save(const Position& position);

 private:
  bool restore();
  uint64_t offset_of(size_t block, char place) const;

  std::string identity_;
  std::vector<uint64_t> offsets_;  // of each block in the first half, and then of the second half
  io::File file_;
  Position position_;
  bool discarded_ = false;
  // A letter for each block: where it is, and where it was at the last save.
  std::string places_;
  std::string saved_places_;
};

}  // namespace togguf::evaluate
