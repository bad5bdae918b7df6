#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/os/lock.h"
#include "pipeline/output/journal.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

// An output on its way: "OUT.partial", filled in any order with whole blocks, and "OUT.journal". It lacks GGUF's magic
// until it is whole, and only then becomes OUT.
class PartialFile {
 public:
  // Looks at what an earlier run left. Creates nothing.
  PartialFile(const PlannedFile& planned, std::string fingerprint);

  // Whether bytes [first, end) touch a block that no earlier run has written.
  bool lacks(uint64_t first, uint64_t end) const;
  uint64_t resumed_bytes() const;
  // Disk space that is still to be taken.
  uint64_t unallocated_bytes() const;

  // Creates the file or reopens it. The caller holds the lock on OUT from here on.
  void open();

  // Thread-safe. `blocks` holds bytes [first, end) of the file from `first % block_size()` on. Returns what to write
  // now: a block that it shares with a neighbour is written by whichever comes second.
  std::optional<Write> stage(uint64_t first, uint64_t end, std::span<std::byte> blocks);
  // Thread-safe. Notes those of the finished writes that were this file's.
  void record(std::span<const Write> writes);
  uint64_t written_bytes() const;

  // These two may run beside stage() and record().
  void flush_if_behind(uint64_t bytes);
  // Makes what has been recorded survive a crash.
  void save();
  // Renames the whole file to OUT.
  void finish();
  bool has_saved_work() const { return !saved_.empty(); }
  void discard() noexcept;

 private:
  struct SharedBlock {
    std::vector<std::byte> bytes;
    uint64_t filled = 0;
  };

  ByteSet read_journal() const;
  void create();
  void flush();
  // Returns whether that completes the block, and has then copied all of it into `block`.
  bool share_block(uint64_t start, uint64_t first, uint64_t end, std::byte* block);

  const PlannedFile& planned_;
  const std::string fingerprint_;
  const Path partial_path_;
  const Path journal_path_;
  const ByteSet resumed_;
  ByteSet saved_;
  io::File file_;
  uint64_t flushed_bytes_ = 0;
  bool flush_failed_ = false;

  mutable std::mutex mutex_;
  std::map<uint64_t, SharedBlock> shared_blocks_;
  ByteSet written_;
  uint64_t written_bytes_ = 0;
};

}  // namespace togguf::pipeline
