#pragma once

#include "families/blocks/feed_forward.h"

namespace togguf::families {

// Declares the experts of a Qwen model. llama.cpp wants them in every layer, and each architecture either always or
// never normalizes the chosen experts' weights.
Experts declare_qwen_experts(const Decoder& decoder, bool normalized);

// The width of the one shared expert, whose key it writes.
uint64_t declare_shared_expert(const Decoder& decoder);

// The shared expert, and the gate that scales its output.
void add_gated_shared_expert(const Layer& layer, uint64_t width);

}  // namespace togguf::families
