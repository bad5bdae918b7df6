#pragma once

#include "families/blocks/delta_net.h"

namespace togguf::families {

// Qwen3.8-Flash's table of hashed n-grams, if it has one, and the layer that adds its rows to the residual streams.
void add_ngram_embedding(const DecoderBuilder& decoder, const DeltaNet& mixers, uint64_t streams);

}  // namespace togguf::families
