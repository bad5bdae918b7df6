#pragma once

#include <vector>

#include "families/decoder.h"

namespace togguf::families {

enum class QkNorm {
  none,
  per_head,  // one weight, as wide as a head, for all heads
  whole,     // over the whole projection
};

struct AttentionOptions {
  // For architectures whose RoPE in llama.cpp turns neighbouring pairs, where transformers pairs a head's halves.
  bool interleave_rope = false;
  bool qkv_bias = false;
  bool output_bias = false;
  QkNorm qk_norm = QkNorm::none;
  std::string_view module = "self_attn";
  std::string_view output = "o_proj";
  std::string_view norm_suffix = "norm";  // of q_norm and k_norm
};

// Adds the query, key, value and output projections, but not the norm before them.
void add_attention(const Layer& layer, const AttentionOptions& options = {});

// The same with the two norms of a Llama block: one before the attention and one before the feed-forward network.
void add_normed_attention(const Layer& layer, const AttentionOptions& options = {});

// Reorders the outer axis of a weight or bias: in each head, [a0 a1 .. b0 b1 ..] becomes [a0 b0 a1 b1 ..].
View interleave_halves(const View& projection, uint64_t heads);

// For architectures whose loader takes the heads to add up to the hidden state's width.
void require_square_attention(const Decoder& decoder);

// Which layers slide: layer_types, or else all but the last of each `period`.
std::vector<bool> sliding_layers(const Decoder& decoder, uint32_t period);

// The period that llama.cpp needs to mark the same layers: all but the last of each period, or all if it is 0.
// Any other pattern is refused in the name of layer_types.
uint32_t period_of(const Decoder& decoder, const std::vector<bool>& marked);

// Writes the window and the period of an architecture that always has sliding layers.
void add_sliding_window(const Decoder& decoder, const std::vector<bool>& sliding);

// For architectures without a window in llama.cpp. Refuses Qwen's use_sliding_window if it reaches any layer.
void require_full_attention(const Decoder& decoder);
// The same for families that were published with a window over all layers, which llama.cpp ignores. A notice says up
// to which length the file is right; a window too short for any use is refused.
void note_ignored_window(const Decoder& decoder);

}  // namespace togguf::families
