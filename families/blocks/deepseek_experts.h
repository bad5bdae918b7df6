#pragma once

#include "families/blocks/feed_forward.h"

namespace togguf::families {

// DeepSeek's feed-forward part, which GLM shares: dense layers first, then routed experts beside shared ones.
class DeepSeekExperts {
 public:
  // Writes the keys.
  DeepSeekExperts(const Decoder& decoder, Gating gating, bool selection_bias);

  void add_to(const Layer& layer) const;

 private:
  Experts experts_;
  uint32_t dense_layers_;
  uint32_t shared_experts_;
  bool selection_bias_;
};

}  // namespace togguf::families
