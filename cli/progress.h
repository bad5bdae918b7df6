#pragma once

#include <cstdint>
#include <string>

#include "base/stopwatch.h"

namespace togguf::cli {

// " 42%  1.1 GB of 2.6 GB  2.31 GB/s  12 s left"
std::string describe_progress(uint64_t done, uint64_t total, double seconds);
// " 42%  13762 of 32768 tokens  210/s  1 min 30 s left"
std::string describe_token_progress(uint64_t done, uint64_t total, double seconds);

// On standard error: a bar on a terminal, which is gone once this is destroyed, and in a log a line now and then.
class ProgressDisplay {
 public:
  ProgressDisplay() = default;
  ~ProgressDisplay() { erase(); }
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void update(uint64_t done, uint64_t total);
  void erase();
  // Rates count from now.
  void restart(bool counts_tokens = false) {
    stopwatch_ = {};
    describe_ = counts_tokens ? describe_token_progress : describe_progress;
  }

 private:
  Stopwatch stopwatch_;
  decltype(&describe_progress) describe_ = describe_progress;
  double next_line_ = 2;
  bool bar_shown_ = false;
};

}  // namespace togguf::cli
