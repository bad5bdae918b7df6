#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

// LFM2 without its feed-forward networks: the keys, the embeddings, and in each layer the norms and either attention
// or a short convolution.
void add_lfm2_mixers(const DecoderBuilder& decoder);

}  // namespace togguf::families
