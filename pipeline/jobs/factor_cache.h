#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"
#include "quant/importance/moments.h"

namespace togguf::pipeline {

// The moments with which the tensor is quantized in some file, or null.
const quant::Moments* feedback_moments(const Plan& plan, size_t tensor);

// What error feedback adds to a conversion's memory. Nothing for a plan without it.
struct FeedbackMemory {
  uint64_t factors = 0;  // at least the largest
  uint64_t scratch = 0;  // of all threads

  uint64_t total() const { return factors + scratch; }
};
FeedbackMemory feedback_memory(const Plan& plan, const StreamOptions& options);

// Computes each factor when a strip first needs it, and drops the least recently used to stay within a size.
class FactorCache {
 public:
  explicit FactorCache(uint64_t capacity);
  ~FactorCache();

  // Threads that ask for the same factor compute it together. Waits while factors in use leave no room, so a thread
  // must let go of one before it asks for another.
  std::shared_ptr<const quant::Factor> get(const quant::Moments& moments, quant::Moments::Choice choice);

 private:
  struct Entry;
  Entry& take(const quant::Moments& moments, quant::Moments::Choice choice);
  bool make_room(uint64_t bytes);

  const uint64_t capacity_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<Entry> entries_;  // the most recently used first
  uint64_t held_ = 0;
};

}  // namespace togguf::pipeline
