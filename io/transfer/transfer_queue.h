#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "io/os/file.h"

namespace togguf::io {

// What direct transfers and mappings are aligned to: 4 KiB, or the page size where that is larger.
uint64_t block_size();

// One read or write, which the queue continues until it is whole. The caller owns the memory.
struct Transfer {
  enum class Kind {
    read,
    write,
    populate,  // faults in `data`, a mapping of the file
  };

  Kind kind = Kind::read;
  const File* file = nullptr;
  uint64_t offset = 0;
  std::byte* data = nullptr;
  uint64_t size = 0;
  uint64_t slack = 0;  // how many bytes at the end are only there for alignment, and may lie past the end of the file
  // Called once, on the queue's thread, with null on success. Must not throw.
  std::function<void(std::exception_ptr)> done;

  // Takes the result of a system call, with errors as -errno. Returns whether the transfer is over, and has then
  // called `done`; otherwise what remains is to be issued again.
  bool advance(int64_t result);
  // The most that one system call is asked to move.
  uint32_t next_size() const;
};

// Thread-safe. Every transfer must be over before the queue is destroyed.
class TransferQueue {
 public:
  virtual ~TransferQueue() = default;
  virtual void submit(std::vector<Transfer> transfers) = 0;
};

// io_uring, on one thread. Null where the kernel lacks it or denies it, as under Docker's defaults.
// Further writes wait while the kernel has `write_depth` bytes of them.
std::unique_ptr<TransferQueue> open_ring_queue(uint64_t write_depth = UINT64_MAX);
// pread and pwrite, on several threads.
std::unique_ptr<TransferQueue> open_thread_queue(unsigned threads);

}  // namespace togguf::io
