#pragma once

#include "families/blocks/encoder.h"

namespace togguf::families {

// The embeddings of words and positions, and their norm. The first `unused_positions` rows of that table are left out.
void add_bert_embeddings(const EncoderBuilder& encoder, const Config& config, uint64_t unused_positions = 0);

// The blocks, as BERT and RoBERTa name them.
void add_bert_layers(const EncoderBuilder& encoder, const Config& config);

}  // namespace togguf::families
