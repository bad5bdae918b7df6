#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

// LFM2 without its feed-forward networks: the keys, the embeddings, and in each layer the norms and either attention
// or a short convolution.
void add_lfm2_mixers(const DecoderBuilder& decoder);

// Writes the length of the convolutions, and returns it.
uint32_t declare_short_convolution(const DecoderBuilder& decoder);
void add_short_convolution(const LayerBuilder& layer, uint32_t kernel);

}  // namespace togguf::families
