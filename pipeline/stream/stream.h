#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "io/os/file.h"
#include "togguf/run.h"

namespace togguf::pipeline {

struct StreamOptions {
  unsigned threads = 0;            // 0: every usable core
  std::optional<uint64_t> memory;  // for the whole process
  IoMode io = IoMode::automatic;
  const std::atomic<bool>* stop = nullptr;  // once true, the work ends soon with Interrupted
  // Called on the caller's thread, about ten times a second, with the source bytes done and in all.
  std::function<void(uint64_t done, uint64_t total)> on_progress;

  void throw_if_stopped() const;
};

struct JobNeeds {
  std::vector<io::ByteRange> reads;  // may overlap; shared bytes are read once
  uint64_t buffer_bytes = 0;
};

// Whole blocks of a job's buffer.
struct Write {
  const io::File* file;
  uint64_t offset;
  std::span<std::byte> bytes;
};

// What a stream carries out: numbered jobs that read, compute and perhaps write.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual size_t job_count() const = 0;
  virtual JobNeeds needs(size_t job) const = 0;
  // The most that compute() allocates on all threads together, beyond strips that fit the cache.
  virtual uint64_t working_bytes() const { return 0; }

  // Called in order, on the stream's caller's thread, before the job is read. False puts the job off until another
  // has finished, which is not allowed when the stream is `idle`.
  virtual bool admit(size_t /*job*/, bool /*idle*/) { return true; }
  // Called on any thread, several at once. `reads` points at each of needs().reads; `buffer` is aligned to a block.
  virtual std::vector<Write> compute(size_t job, std::span<const std::byte* const> reads, std::byte* buffer) = 0;
  // Called on any thread, once the job's writes have all succeeded. Must be quick.
  virtual void finished(size_t /*job*/, std::span<const Write> /*writes*/) {}
};

enum class Stage { read, compute, write };
std::string_view name_of(Stage stage);

struct StreamReport {
  uint64_t bytes_read = 0;
  unsigned threads = 0;
  std::string_view reader;  // "mmap", "direct" or "http"
  bool used_ring = false;
  // Jobs queue up at the slowest stage, so this is the one in which they spent the most time.
  Stage limit = Stage::read;
};

// Runs every job, in bounded memory. The first error stops admission, and is thrown once the rest has drained.
StreamReport stream(Workload& workload, const StreamOptions& options);

}  // namespace togguf::pipeline
