#pragma once

#include <llama-cpp.h>

#include <vector>

#include "runtime/graph_watcher.h"

namespace togguf::runtime {

// Runs many chunks of text as one graph, so that each tensor of the model is read once for all of them.
class ForwardPass {
 public:
  // Throws if llama.cpp finds no room for such a batch.
  ForwardPass(llama_model& model, GraphWatcher& watcher, const Load& load, const Batch& batch);

  // `tokens` are chunks of this length, no more and no longer than the batch's.
  void run(const std::vector<llama_token>& tokens, size_t chunk_tokens);
  // Of the last run.
  const float* logits_at(size_t token) const;

 private:
  void decode(llama_context* context, const llama_batch& batch);
  void predict(llama_batch batch);

  GraphWatcher& watcher_;
  bool wants_logits_;
  llama_context_ptr context_;
  llama_context_ptr prediction_context_;
};

}  // namespace togguf::runtime
