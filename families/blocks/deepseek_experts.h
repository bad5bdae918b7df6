#pragma once

#include "families/blocks/feed_forward.h"

namespace togguf::families {

struct RouterOptions {
  Gating gating = Gating::softmax;
  bool selection_bias = false;  // added to the scores to choose the experts, but not to weigh them
};

// DeepSeek's feed-forward part, which GLM shares: dense layers first, then routed experts beside shared ones.
class DeepSeekExperts {
 public:
  // Writes the keys.
  DeepSeekExperts(const DecoderBuilder& decoder, const RouterOptions& router);

  void add_to(const LayerBuilder& layer) const;

 private:
  Experts experts_;
  uint32_t dense_layers_;
  uint32_t shared_experts_;
  bool selection_bias_;
};

}  // namespace togguf::families
