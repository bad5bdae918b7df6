#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

enum class QkNorm {
  none,
  per_head,  // one weight, as wide as a head, for all heads
  whole,     // over the whole projection
};

struct AttentionOptions {
  // For architectures whose RoPE in llama.cpp turns neighbouring pairs, where transformers pairs a head's halves.
  bool interleave_rope = false;
  uint64_t rotary = 0;  // the part of a head that is interleaved, if not all
  bool qkv_bias = false;
  bool output_bias = false;
  QkNorm qk_norm = QkNorm::none;
  bool gated_query = false;        // q_proj holds a gate for the output beside each head's query
  float query_scale = 1;           // folded into the query's norm if there is one, or else into its projection
  std::string_view parts = "qkv";  // the projections that the layer has
  std::string_view module = "self_attn";
  std::string_view output = "o_proj";
  std::string_view norm_suffix = "norm";  // of q_norm and k_norm
  bool spelled_out_norms = false;         // they begin with "query" and "key"
};

// Adds the query, key, value and output projections, but not the norm before them.
void add_attention(const LayerBuilder& layer, const AttentionOptions& options = {});

// The same with the two norms of a Llama block: one before the attention and one before the feed-forward network.
void add_normed_attention(const LayerBuilder& layer, const AttentionOptions& options = {});

// Reorders the outer axis of a weight or bias: in each head, [a0 a1 .. b0 b1 ..] becomes [a0 b0 a1 b1 ..].
View interleave_halves(const View& projection, uint64_t heads);
// The same for the first `rotary` rows of each head.
View interleave_rotary_part(const View& projection, uint64_t heads, uint64_t rotary);

// For architectures whose loader takes each head to have keys and values of its own.
void require_ungrouped_attention(const DecoderBuilder& decoder);
// Writes the limit at which queries, keys and values are cut off, from clip_qkv. 0 means none.
void declare_qkv_clip(const DecoderBuilder& decoder, const Config& settings);

// For architectures whose loader takes the heads to add up to the hidden state's width.
void require_square_attention(const DecoderBuilder& decoder);

}  // namespace togguf::families
