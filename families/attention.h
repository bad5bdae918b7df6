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
  bool gated_query = false;        // q_proj holds a gate for the output beside each head's query
  float query_scale = 1;           // folded into the query's norm if there is one, or else into its projection
  std::string_view parts = "qkv";  // the projections that the layer has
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

// Marks all but the last of each `period` layers, or all if it is 0.
std::vector<bool> periodic_layers(uint32_t layers, uint32_t period);

// Which layers slide: those that layer_types names, or else the periodic ones.
std::vector<bool> sliding_layers(const Decoder& decoder, uint32_t period);

// The period that marks these layers. Any other pattern is refused in the name of layer_types.
uint32_t period_of(const Decoder& decoder, const std::vector<bool>& marked);

// Writes the window and its layers, of which there must be one. `usual_period` is llama.cpp's for the architecture.
void add_sliding_window(const Decoder& decoder, const std::vector<bool>& sliding, uint32_t usual_period);

// llama.cpp aborts on a model with no layer of full attention. Only one that was cut short for a benchmark is like
// that, so this is a notice.
void note_no_full_attention(const Decoder& decoder);

// For architectures without a window in llama.cpp. Refuses Qwen's use_sliding_window if it reaches any layer.
void require_full_attention(const Decoder& decoder);
// The same for families that were published with a window over all layers, which llama.cpp ignores. A notice says up
// to which length the file is right; a window too short for any use is refused.
void note_ignored_window(const Decoder& decoder);

}  // namespace togguf::families
