#pragma once

#include "families/blocks/feed_forward.h"

// For the families that took DeepSeek's router apart, each with its own names for the pieces.
namespace togguf::families {

struct Router {
  Gating gating = Gating::sigmoid;
  bool normalized = true;  // the chosen experts' weights add up to 1
  float scale = 1;         // multiplies them after that
};

// Writes the keys of a router that has no groups.
void declare_router(const DecoderBuilder& decoder, const Router& router);

// As add_experts, with the bias that chooses the experts but does not weigh them.
void add_biased_experts(const LayerBuilder& layer, const Experts& experts);

// Adds nothing if the width is 0.
void add_shared_expert(const LayerBuilder& layer, uint64_t width);

}  // namespace togguf::families
