#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void hy_v3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 120832, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "rope_theta": 11158840, "first_k_dense_replace": 1, "num_experts": 192,
    "num_experts_per_tok": 8, "num_shared_experts": 1, "moe_intermediate_size": 1536, "router_scaling_factor": 2.826})";
  const DecoderBuilder decoder(source, model, "hy_v3", {.defaults = kDefaults});
  const Config& config = decoder.config();
  for (const char* key : {"attention_bias", "mlp_bias"}) config.require_flag(key, false);
  for (const char* key : {"qk_norm", "route_norm", "moe_router_use_sigmoid", "moe_router_enable_expert_bias"}) {
    config.require_flag(key, true);
  }
  add_rope(decoder);
  add_embeddings(decoder);

  const Experts experts = declare_experts(decoder);
  const uint64_t shared_width = experts.width * config.count("num_shared_experts");
  decoder.set_count("expert_shared_feed_forward_length", shared_width);
  decoder.set("expert_gating_func", static_cast<uint32_t>(Gating::sigmoid));
  decoder.set("expert_weights_norm", true);
  decoder.set("expert_weights_scale", config.positive("router_scaling_factor"));
  std::vector<bool> dense(std::min(config.get<uint32_t>("first_k_dense_replace"), decoder.layer_count()), true);
  if (config.has("mlp_layer_types")) dense = decoder.marked_layers("mlp_layer_types", "dense", "sparse");

  for (const LayerBuilder& layer : layers_with_prediction(decoder)) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    if (layer.index < dense.size() && dense[layer.index]) {
      add_feed_forward(layer);
      continue;
    }
    // Tencent's names come first, then transformers'.
    add_experts(layer, experts, {.router = layer.under("mlp").spelling({"router.gate", "gate"})});
    layer.copy("exp_probs_b", layer.spelling({"mlp.expert_bias", "mlp.e_score_correction_bias"}), {experts.count});
    add_feed_forward(layer, {.module = layer.spelling({"mlp.shared_mlp", "mlp.shared_experts"}),
                             .width = shared_width,
                             .suffix = "_shexp"});
  }
}

const Registration kHyV3 = {
    Family{.name = "Hunyuan 3",
           .kind = FamilyKind::moe,
           .classes = {"HYV3ForCausalLM"},
           .model_types = {"hy_v3"},
           .architectures = {"hy_v3"},
           .convert = hy_v3},
    Architecture{.name = "hy_v3",
                 .tensors = {.layer = {"attn_norm", "attn_q_norm", "attn_output", "ffn_norm"}},
                 .tokenizer = {.rules_names = {{.usual = "deepseek-v3", .own = "hunyuan-dense"}}}},
};

}  // namespace togguf::families
