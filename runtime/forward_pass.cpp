#include "runtime/forward_pass.h"

#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

namespace togguf::runtime {
namespace {

// What prediction layers need. Older builds export it under other names, and have no header for it.
template <typename Function>
Function* exported(std::initializer_list<const char*> symbols) {
  for (const char* symbol : symbols) {
    if (void* address = dlsym(RTLD_DEFAULT, symbol)) return reinterpret_cast<Function*>(address);
  }
  return nullptr;
}

auto* const keep_hidden_states = exported<void(llama_context*, bool keep, bool only_of_outputs)>(
    {"llama_set_embeddings_nextn", "_Z26llama_set_embeddings_nextnP13llama_contextbb",
     "_Z29llama_set_embeddings_pre_normP13llama_contextbb"});
auto* const hidden_states =
    exported<float*(llama_context*)>({"llama_get_embeddings_nextn", "_Z26llama_get_embeddings_nextnP13llama_context",
                                      "_Z29llama_get_embeddings_pre_normP13llama_context"});

llama_context_ptr make_context(llama_model& model, const llama_context_params& parameters) {
  llama_context_ptr context(llama_init_from_model(&model, parameters));
  if (!context) throw std::runtime_error("cannot make a context for it");
  return context;
}

}  // namespace

ForwardPass::ForwardPass(llama_model& model, GraphWatcher& watcher, const Load& load, const Batch& batch)
    : watcher_(watcher), wants_logits_(batch.wants_logits != 0) {
  constexpr uint64_t kCacheUnit = 256;  // llama.cpp rounds each sequence's cache to this
  llama_context_params parameters = llama_context_default_params();
  parameters.n_seq_max = batch.chunks;
  parameters.n_ctx = batch.chunks * ((batch.chunk_tokens + kCacheUnit - 1) / kCacheUnit * kCacheUnit);
  parameters.n_batch = parameters.n_ubatch = batch.chunks * batch.chunk_tokens;
  parameters.n_threads = parameters.n_threads_batch = static_cast<int32_t>(load.threads);
  parameters.kv_unified = false;  // or attention would span the whole batch
  parameters.op_offload = load.use_gpu != 0;
  parameters.cb_eval = GraphWatcher::callback;
  parameters.cb_eval_user_data = &watcher;
  context_ = make_context(model, parameters);
  if (load.prediction_layers == 0) return;
  if (keep_hidden_states == nullptr || hidden_states == nullptr)
    throw std::runtime_error("it has no prediction layers");
  parameters.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
  prediction_context_ = make_context(model, parameters);
  keep_hidden_states(context_.get(), true, false);
}

void ForwardPass::decode(llama_context* context, const llama_batch& batch) {
  llama_memory_clear(llama_get_memory(context), /*data=*/true);
  watcher_.set_predicting(context == prediction_context_.get());
  const int32_t status = llama_decode(context, batch);
  watcher_.rethrow();
  if (status != 0) throw std::runtime_error("llama_decode gave " + std::to_string(status));
}

void ForwardPass::run(const std::vector<llama_token>& tokens, size_t chunk_tokens) {
  std::vector<llama_pos> positions(tokens.size());
  std::vector<llama_seq_id> sequences(tokens.size());
  std::vector<llama_seq_id*> sequence_lists(tokens.size());
  std::vector<int32_t> list_sizes(tokens.size(), 1);
  std::vector<int8_t> outputs(tokens.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    positions[i] = static_cast<llama_pos>(i % chunk_tokens);
    sequences[i] = static_cast<llama_seq_id>(i / chunk_tokens);
    sequence_lists[i] = &sequences[i];
    // The last layer computes only the tokens that are outputs.
    outputs[i] = static_cast<int8_t>(!wants_logits_ || i % chunk_tokens >= first_scored(chunk_tokens));
  }
  llama_batch batch = {};
  batch.n_tokens = static_cast<int32_t>(tokens.size());
  batch.token = const_cast<llama_token*>(tokens.data());
  batch.pos = positions.data();
  batch.n_seq_id = list_sizes.data();
  batch.seq_id = sequence_lists.data();
  batch.logits = outputs.data();
  decode(context_.get(), batch);
  if (prediction_context_) predict(batch);
}

// A prediction layer takes each token with the model's last hidden state for the token before it.
void ForwardPass::predict(llama_batch batch) {
  const size_t width = llama_model_n_embd_out(llama_get_model(context_.get()));
  const float* states = hidden_states(context_.get());
  if (states == nullptr) throw std::runtime_error("it gives no hidden states");
  std::vector<float> shifted(batch.n_tokens * width);
  for (int32_t i = 0; i < batch.n_tokens; ++i) {
    if (batch.pos[i] > 0) std::copy_n(states + (i - 1) * width, width, &shifted[i * width]);
  }
  batch.embd = shifted.data();
  decode(prediction_context_.get(), batch);
}

const float* ForwardPass::logits_at(size_t token) const {
  const float* logits = llama_get_logits_ith(context_.get(), static_cast<int32_t>(token));
  if (logits == nullptr) throw std::runtime_error("it gives no logits");
  return logits;
}

}  // namespace togguf::runtime
