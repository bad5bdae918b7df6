#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "togguf/error.h"

// What every command shares. Nothing in the library prints, and every error that it raises is a Failure.
namespace togguf {

enum class IoMode {
  automatic,  // mmap for a source that is in the page cache, else direct
  mmap,
  direct,
  sync,  // pread and pwrite on threads, without io_uring
};

struct Resources {
  unsigned threads = 0;                 // 0: every core that the CPU quota allows
  std::optional<uint64_t> memory = {};  // for the whole process, with what it already holds
  IoMode io = IoMode::automatic;
};

// How a caller follows and stops the work. Callbacks run one at a time; an exception from one ends the work.
struct Observer {
  // Each notice as it arises, so most come before the long part. The report has them all too.
  std::function<void(const Notice& notice)> on_notice = {};
  // Each "REGEX=TYPE" that a size to fit has chosen.
  std::function<void(const std::string& rule)> on_fitted_rule = {};
  // Before each long part of the work, with what it does.
  std::function<void(std::string_view step)> on_step = {};
  // About ten times a second, with the bytes done and in all.
  std::function<void(uint64_t done, uint64_t total)> on_progress = {};
  // Once true, the work ends soon with a Failure of the kind `interrupted`.
  const std::atomic<bool>* stop = nullptr;
};

struct RunTotals {
  double seconds = 0;
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  uint64_t bytes_resumed = 0;  // found on disk from an earlier run
};

// What the streaming engine used, and what held it back.
struct StreamFacts {
  unsigned threads = 0;
  std::string reader;  // "mmap" or "direct"
  bool io_uring = false;
  std::string limit = "read";  // or "compute" or "write"
};

TOGGUF_API std::string version();

}  // namespace togguf
