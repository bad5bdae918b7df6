#include "families/blocks/biased_experts.h"

#include <string>

namespace togguf::families {

void declare_router(const DecoderBuilder& decoder, const Router& router) {
  decoder.set("expert_gating_func", static_cast<uint32_t>(router.gating));
  decoder.set("expert_weights_norm", router.normalized);
  decoder.set("expert_weights_scale", router.scale);
}

void add_biased_experts(const LayerBuilder& layer, const Experts& experts) {
  if (layer.has("moe.up_proj.weight")) {
    // Step's releases stack each projection apart.
    const uint64_t hidden = layer.sizes.hidden;
    layer.copy_weight("ffn_gate_inp", "moe.gate", {experts.count, hidden});
    layer.copy_weight("ffn_gate_exps", "moe.gate_proj", {experts.count, experts.width, hidden});
    layer.copy_weight("ffn_up_exps", "moe.up_proj", {experts.count, experts.width, hidden});
    layer.copy_weight("ffn_down_exps", "moe.down_proj", {experts.count, hidden, experts.width});
  } else {
    const std::string router = layer.under("mlp").spelling({"gate", "router.gate"});
    add_experts(layer, experts, {.router = router});
  }
  const std::string bias = layer.spelling({"mlp.gate.e_score_correction_bias", "mlp.e_score_correction_bias",
                                           "mlp.experts.e_score_correction_bias", "mlp.expert_bias",
                                           "moe.router.expert_bias", "moe.router_bias"});
  layer.copy("exp_probs_b.bias", bias, {experts.count});
}

void add_shared_expert(const LayerBuilder& layer, uint64_t width) {
  if (width == 0) return;
  const std::string module = layer.spelling({"mlp.shared_experts", "mlp.shared_expert", "share_expert"});
  add_feed_forward(layer, {.module = module, .width = width, .suffix = "_shexp"});
}

}  // namespace togguf::families
