#include "families/blocks/feed_forward.h"
#include "families/models/lfm/lfm2.h"

namespace togguf::families {

void lfm2_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 65536, "num_key_value_heads": 8, "max_position_embeddings": 128000, "norm_eps": 1e-5,
    "rope_theta": 1000000, "tie_word_embeddings": true, "conv_L_cache": 3, "num_dense_layers": 2, "num_experts": 32,
    "num_experts_per_tok": 4, "moe_intermediate_size": 1792, "use_expert_bias": true})";
  const Decoder decoder(source, model, "lfm2moe", {.defaults = kDefaults, .epsilon = "norm_eps"});
  const Config& config = decoder.config();
  config.require_flag("norm_topk_prob", true);
  config.require_number("routed_scaling_factor", 1);
  const Experts experts = declare_experts(decoder);
  const auto dense_layers = config.get<uint32_t>("num_dense_layers");
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set("expert_gating_func", static_cast<uint32_t>(Gating::sigmoid));
  add_lfm2_mixers(decoder);

  for (const Layer& layer : decoder.layers()) {
    if (layer.index < dense_layers) {
      add_feed_forward(layer, {.module = "feed_forward", .names = kNumberedProjections});
    } else {
      add_experts(layer, experts, {.module = "feed_forward", .names = kNumberedProjections});
      layer.copy_or_zeros("exp_probs_b.bias", "feed_forward.expert_bias", {experts.count},
                          config.flag("use_expert_bias"));
    }
  }
}

}  // namespace togguf::families
