#include "families/blocks/feed_forward.h"
#include "families/models/lfm/lfm2.h"
#include "families/registry.h"

namespace togguf::families {

void lfm2_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 65536, "num_key_value_heads": 8, "max_position_embeddings": 128000, "norm_eps": 1e-5,
    "rope_theta": 1000000, "tie_word_embeddings": true, "conv_L_cache": 3, "num_dense_layers": 2, "num_experts": 32,
    "num_experts_per_tok": 4, "moe_intermediate_size": 1792, "use_expert_bias": true})";
  const DecoderBuilder decoder(source, model, "lfm2moe", {.defaults = kDefaults, .epsilon = "norm_eps"});
  const Config& config = decoder.config();
  config.require_flag("norm_topk_prob", true);
  config.require_number("routed_scaling_factor", 1);
  const Experts experts = declare_experts(decoder);
  const auto dense_layers = config.get<uint32_t>("num_dense_layers");
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set("expert_gating_func", static_cast<uint32_t>(Gating::sigmoid));
  add_lfm2_mixers(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    if (layer.index < dense_layers) {
      add_feed_forward(layer, {.module = "feed_forward", .names = kNumberedProjections});
    } else {
      add_experts(layer, experts, {.module = "feed_forward", .names = kNumberedProjections});
      layer.copy_or_zeros("exp_probs_b.bias", "feed_forward.expert_bias", {experts.count},
                          config.flag("use_expert_bias"));
    }
  }
}

const Registration kLfm2Moe = {
    Family{.name = "LFM2-MoE",
           .kind = FamilyKind::moe,
           .classes = {"Lfm2MoeForCausalLM"},
           .model_types = {"lfm2_moe"},
           .architectures = {"lfm2moe"},
           .convert = lfm2_moe},
    Architecture{.name = "lfm2moe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"token_embd_norm"},
                             .layer = {"attn_norm", "ffn_norm"},
                             .layer_rules = {{.one_of = {"attn_output", "shortconv.conv"}},
                                             {.given = "attn_output", .one_of = {"attn_k_norm"}}}},
                 .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "lfm2"}}},
                 .lora = LoraLimits{},
                 .ollama = {.engine = OllamaEngine::own}},
};

}  // namespace togguf::families
