#pragma once

#include "families/blocks/feed_forward.h"

namespace togguf::families {

enum class ExpertWeights { as_scored, normalized };

// Declares the experts of a Qwen model. llama.cpp wants them in every layer, and each architecture either always or
// never normalizes the chosen experts' weights.
Experts declare_qwen_experts(const DecoderBuilder& decoder, ExpertWeights weights);

// The width of the one shared expert, whose key it writes.
uint64_t declare_shared_expert(const DecoderBuilder& decoder);

// The shared expert, and the gate that scales its output.
void add_gated_shared_expert(const LayerBuilder& layer, uint64_t width);

}  // namespace togguf::families
