#pragma once

#include <utility>

#include "convert/session.h"

namespace togguf::evaluate {

// Turns the shares of batches into tokens done, for the observer.
class PassProgress {
 public:
  PassProgress(const convert::Session& session, uint64_t tokens)
      : report_(session.stream().on_progress), total_(tokens) {}

  void start_batch(uint64_t tokens) { before_ += std::exchange(batch_, tokens); }

  void operator()(double share) {
    const uint64_t done = before_ + static_cast<uint64_t>(share * static_cast<double>(batch_));
    if (!report_ || (since_report_.seconds() < 0.1 && done < before_ + batch_)) return;
    since_report_ = {};
    report_(done, total_);
  }

 private:
  std::function<void(uint64_t done, uint64_t total)> report_;
  uint64_t total_;
  uint64_t before_ = 0;
  uint64_t batch_ = 0;
  Stopwatch since_report_;
};

}  // namespace togguf::evaluate
