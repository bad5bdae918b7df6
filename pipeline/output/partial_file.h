#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/output/journal.h"
#include "pipeline/output/output_names.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

// An output on its way: "OUT.partial", filled in any order with whole blocks, and "OUT.journal". It lacks GGUF's magic
// until it is whole.
class PartialFile {
 public:
  // Goes on from `earlier`, which is empty for a fresh start. Creates nothing.
  PartialFile(const Plan& plan, size_t file, Journal earlier);

  // Whether bytes [first, end) touch a block that no earlier run has written.
  bool lacks(uint64_t first, uint64_t end) const;
  uint64_t resumed_bytes() const;
  // Disk space that is still to be taken.
  uint64_t unallocated_bytes() const;

  // Creates the file or reopens it. The caller holds the lock on OUT from here on.
  void open();

  // Thread-safe. Gives the digest of the task that makes bytes [first, end), before those are staged.
  void note_task(uint64_t first, uint64_t end, uint64_t digest);
  // Thread-safe. `blocks` holds bytes [first, end) of the file from `first % block_size()` on. Returns what to write
  // now: a block that it shares with a neighbour is written by whichever comes second.
  std::optional<Write> stage(uint64_t first, uint64_t end, std::span<std::byte> blocks);
  // Thread-safe. Notes those of the finished writes that were this file's.
  void record(std::span<const Write> writes);
  uint64_t written_bytes() const;

  // These two may run beside stage() and record(), and return whether they went to the disk.
  bool flush_if_behind(uint64_t bytes);
  // Makes what has been recorded survive a crash.
  bool save();
  // Makes the whole file a GGUF, on disk, and closes it.
  void seal();
  // Of what has been recorded.
  Journal journal() const;
  bool has_saved_work() const { return !saved_.empty(); }
  const OutputNames& names() const { return names_; }

 private:
  struct NotedTask {
    uint64_t first;
    uint64_t digest;
  };
  struct SharedBlock {
    std::vector<std::byte> bytes;
    uint64_t filled = 0;
  };

  void create();
  void flush();
  // Returns whether that completes the block, and has then copied all of it into `block`.
  bool share_block(uint64_t start, uint64_t first, uint64_t end, std::byte* block);

  const Plan& plan_;
  const size_t index_;
  const PlannedFile& planned_;
  const OutputNames names_;
  const Journal earlier_;
  // Made when the first journal is, on the thread that saves it, so that the stream starts without it.
  mutable std::optional<Journal> blank_journal_;
  ByteSet saved_;
  io::File file_;
  uint64_t flushed_bytes_ = 0;
  bool flush_failed_ = false;

  mutable std::mutex mutex_;
  std::map<uint64_t, SharedBlock> shared_blocks_;
  std::map<uint64_t, NotedTask> noted_tasks_;  // by their end; none of their bytes is written yet
  ByteSet written_;
  uint64_t digest_;
  uint64_t written_bytes_ = 0;
};

}  // namespace togguf::pipeline
