#pragma once

#include "families/architecture.h"

namespace togguf::families {

// llama.cpp asks for more precision in these products, and aborts when it finds an adapter's sum in their place.
inline LoraLimits glm4_lora_limits() { return {.out_of_reach = {"attn_output.", "ffn_down.", "ffn_down_shexp."}}; }

}  // namespace togguf::families
