#pragma once

#include <vector>

#include "families/attention.h"

namespace togguf::families {

// A block of Gemma 2 and later: attention and a feed-forward network, each between two norms.
void add_gemma_block(const Layer& layer, const AttentionOptions& attention);

// Refuses the options that no Gemma graph of llama.cpp has.
void require_plain_gemma_attention(const Config& config);

// Writes the sliding layers' base. Call it after add_rope.
void add_gemma_sliding_rope(const Decoder& decoder);

// Gemma 3n and 4 look up a small embedding for each layer. These add its table, and a layer's use of it.
void add_per_layer_embeddings(const Decoder& decoder, uint64_t width);
void add_per_layer_input(const Layer& layer, uint64_t width);

// Writes how many of the last layers reuse earlier layers' keys and values, and returns the first that does.
uint32_t declare_shared_kv_layers(const Decoder& decoder, const std::vector<bool>& sliding);

}  // namespace togguf::families
