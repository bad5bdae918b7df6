#pragma once

#include "evaluate/runner/runnable_model.h"
#include "runtime/protocol.h"
#include "togguf/runtime.h"

namespace togguf::evaluate {

// How togguf and the runtime share the memory. The model is never held: each batch reads it once, so the rest goes to
// making batches large.
class MemoryPlan {
 public:
  explicit MemoryPlan(const Resources& resources);

  unsigned threads() const { return threads_; }
  // What togguf's own buffers should stay within.
  uint64_t buffer_bytes() const { return budget_ / 8; }
  // Of the logits that the runtime sends at once.
  uint64_t logit_bytes() const { return slice_bytes_ / 2; }
  runtime::Load load_options(const RunnableModel& model, const RuntimeOptions& options, uint64_t free_gpu_bytes) const;

  struct Needs {
    uint64_t fixed_bytes = 0;  // of togguf's buffers
    uint64_t resident_bytes = 0;
    uint64_t chunk_bytes = 0;
    uint64_t chunk_tokens = 1;
    uint64_t chunks = 1;          // in all
    uint64_t most_chunks = 1;     // that the runtime takes in a batch
    uint64_t streamed_bytes = 0;  // that each batch reads or writes, whatever its size
  };
  struct Batches {
    uint64_t chunks = 1;
    uint64_t planned_bytes = 0;
  };
  // Adds a notice if even one chunk needs more than the caller allowed.
  Batches batches(const Needs& needs, Notices& notices) const;

 private:
  unsigned threads_;
  uint64_t budget_;
  uint64_t slice_bytes_;
  uint64_t read_ahead_bytes_;
};

}  // namespace togguf::evaluate
