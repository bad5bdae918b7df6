#pragma once

#include "families/blocks/feed_forward.h"

namespace togguf::families {

struct RouterOptions {
  Gating gating = Gating::softmax;
  bool selection_bias = false;            // added to the scores to choose the experts, but not to weigh them
  std::optional<uint64_t> shared_width;   // of one shared expert, if not that of a routed one
  std::optional<uint64_t> routed_hidden;  // of the routed experts' input and output, if not the hidden state's
};

// From mlp_layer_types or else first_k_dense_replace. Refuses a dense layer after a sparse one.
uint32_t leading_dense_layers(const DecoderBuilder& decoder);

// V3's router, for families that have no other in transformers. Refuses a config that names another.
RouterOptions biased_sigmoid_router(const Config& config);

// DeepSeek's feed-forward part, which GLM shares: dense layers first, then routed experts beside shared ones.
class DeepSeekExperts {
 public:
  // Writes the keys.
  DeepSeekExperts(const DecoderBuilder& decoder, const RouterOptions& router);

  bool are_in(const LayerBuilder& layer) const { return layer.index >= dense_layers_; }
  // Of all shared experts together.
  uint64_t shared_width() const { return router_.shared_width.value_or(experts_.width) * shared_experts_; }
  void add_to(const LayerBuilder& layer) const;

 private:
  Experts experts_;
  uint32_t dense_layers_;
  uint32_t shared_experts_;
  RouterOptions router_;
};

enum class Clamped { routed_experts, all };

// Writes swiglu_limit, at which a feed-forward network cuts off its gate and its up projection, for each block that the
// file has so far.
void declare_swiglu_limit(const DecoderBuilder& decoder, Clamped clamped);

}  // namespace togguf::families
