#pragma once

#include <vector>

#include "families/architecture.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/hyper_connections.h"
#include "families/blocks/sparse_indexer.h"

namespace togguf::families {

// What DeepSeek V4 and V4.1 share: four residual streams, attention over a window and a compressed past with one head
// for both keys and values, and experts in every layer. Where a tensor has two names, DeepSeek's comes before
// transformers'.
class DeepSeekV4Blocks {
 public:
  // Writes the keys, adds the embedding, the final norm and the head, and drops the draft layers. `ratios` says for
  // each layer how many tokens it compresses into one, or 0. The first `hash_layers` route by token.
  DeepSeekV4Blocks(const DecoderBuilder& decoder, const std::vector<uint32_t>& ratios, uint32_t hash_layers);

  const HyperConnections& streams() const { return streams_; }
  uint64_t index_width() const { return indexer_.head; }

  // All but what compresses and indexes the past.
  void add_to(const LayerBuilder& layer) const;
  // The indexer's queries and the weights of its heads.
  void add_indexer_queries(const ModuleBuilder& indexer, uint64_t hidden) const;

 private:
  void add_attention(const LayerBuilder& layer) const;
  void add_router_and_experts(const LayerBuilder& layer) const;

  HyperConnections streams_;
  IndexerSizes indexer_;
  Experts experts_;
  uint64_t query_rank_;
  uint64_t output_groups_;
  uint64_t output_rank_;
  uint32_t hash_layers_;
};

ModuleBuilder deepseek_v4_attention(const LayerBuilder& layer);

// The model's own layers' part of compress_ratios, which goes on for the draft layers.
std::vector<uint32_t> stated_compress_ratios(const DecoderBuilder& decoder, std::initializer_list<uint32_t> allowed);

inline NameList deepseek_v4_layer_tensors() {
  return {"hc_attn_fn",    "attn_norm", "attn_q_a", "attn_q_b",     "attn_kv",       "attn_sinks",    "attn_output_a",
          "attn_output_b", "hc_ffn_fn", "ffn_norm", "ffn_gate_inp", "ffn_down_exps", "ffn_down_shexp"};
}

inline NameList deepseek_v4_tower_modules() {
  return {"vision", "aligner", "image_start", "image_end", "image_newline", "image_pad"};
}

}  // namespace togguf::families
