#pragma once

#include <vector>

#include "families/blocks/attention.h"

namespace togguf::families {

inline constexpr std::string_view kGemma3Defaults = R"({
    "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-6, "rope_theta": 1000000, "rope_local_base_freq": 10000, "tie_word_embeddings": true,
    "query_pre_attn_scalar": 256, "sliding_window": 4096})";

inline constexpr std::string_view kGemmaEndOfTurn = "<end_of_turn>";

// A block of Gemma 2 and later: attention and a feed-forward network, each between two norms.
void add_gemma_block(const LayerBuilder& layer, const AttentionOptions& attention);

// llama.cpp never reads query_pre_attn_scalar: it divides scores by the root of the head's width, or of another width
// at the 27B model's depth. Returns what the queries must be multiplied by to make up for that.
float gemma_query_scale(const DecoderBuilder& decoder, std::optional<uint32_t> layers_of_27b);

// Refuses the options that no Gemma graph of llama.cpp has.
void require_plain_gemma_attention(const Config& config);

// Writes the sliding layers' base. Call it after add_rope.
void add_gemma_sliding_rope(const DecoderBuilder& decoder);

// Gemma 3n and 4 look up a small embedding for each layer. These add its table, and a layer's use of it.
void add_per_layer_embeddings(const DecoderBuilder& decoder, uint64_t width);
void add_per_layer_input(const LayerBuilder& layer, uint64_t width);

// Writes how many of the last layers reuse earlier layers' keys and values, and returns the first that does.
uint32_t declare_shared_kv_layers(const DecoderBuilder& decoder, const std::vector<bool>& sliding);

}  // namespace togguf::families
