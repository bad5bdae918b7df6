#include "families/blocks/qwen_experts.h"

#include <algorithm>

namespace togguf::families {

Experts declare_qwen_experts(const DecoderBuilder& decoder, ExpertWeights weights) {
  const Config& config = decoder.config();
  const auto dense = config.get<std::vector<uint32_t>>("mlp_only_layers", {});
  if (!dense.empty() && std::ranges::min(dense) < decoder.layer_count()) {
    throw config.unsupported("mlp_only_layers", "has no dense layers in this family");
  }
  config.require_number("decoder_sparse_step", 1);
  config.require_flag("norm_topk_prob", weights == ExpertWeights::normalized);
  return declare_experts(decoder);
}

uint64_t declare_shared_expert(const DecoderBuilder& decoder) {
  const uint32_t width = decoder.config().count("shared_expert_intermediate_size");
  decoder.set("expert_shared_feed_forward_length", width);
  return width;
}

void add_gated_shared_expert(const LayerBuilder& layer, uint64_t width) {
  add_feed_forward(layer, {.module = "mlp.shared_expert", .width = width, .suffix = "_shexp"});
  layer.copy_weight("ffn_gate_inp_shexp", "mlp.shared_expert_gate", {1, layer.sizes.hidden});
}

}  // namespace togguf::families
