#include "families/blocks/attention.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/models/bailing/ling.h"
#include "families/registry.h"

namespace togguf::families {

RouterOptions ling_router(const Config& config) {
  for (const std::string_view key :
       {"use_bias", "use_qkv_bias", "norm_head", "use_nGPT", "scale_router_input", "value_norm", "up_proj_norm"}) {
    config.require_flag(key, false);
  }
  config.require_text("score_function", {"sigmoid"});
  RouterOptions router = biased_sigmoid_router(config);
  if (config.has("moe_shared_expert_intermediate_size")) {
    router.shared_width = config.count("moe_shared_expert_intermediate_size");
  }
  return router;
}

TokenizerQuirks ling_tokenizer() { return {.rules_names = {{.usual = "qwen2", .own = "bailingmoe2"}}}; }

void ling_2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 157184, "num_key_value_heads": 4, "head_dim": 128, "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6, "rope_theta": 600000, "partial_rotary_factor": 0.5, "first_k_dense_replace": 1,
    "num_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 512, "n_group": 8,
    "topk_group": 4, "norm_topk_prob": true, "routed_scaling_factor": 1})";
  const DecoderBuilder decoder(source, model, "bailingmoe2", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("use_qk_norm", true);
  require_square_attention(decoder);
  RouterOptions router = ling_router(config);
  router.selection_bias = config.get("moe_router_enable_expert_bias", true);
  if (router.shared_width) decoder.set_count("expert_shared_feed_forward_length", *router.shared_width);
  const DeepSeekExperts experts(decoder, router);
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder, {.head = Head::required, .embedding = "word_embeddings"});

  const auto& [hidden, heads, kv_heads, head, width, vocabulary] = decoder.sizes;
  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    layer.copy_weight("attn_qkv", "attention.query_key_value", {(heads + 2 * kv_heads) * head, hidden});
    layer.add_norm("attn_q_norm", "attention.query_layernorm", {head});
    layer.add_norm("attn_k_norm", "attention.key_layernorm", {head});
    layer.copy_weight("attn_output", "attention.dense", {hidden, heads * head});
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
  drop_prediction_layers(decoder);
}

const Registration kLing2 = {
    Family{.name = "Ling 2 and Ring 2",
           .kind = FamilyKind::moe,
           .classes = {"BailingMoeV2ForCausalLM"},
           .architectures = {"bailingmoe2"},
           .convert = ling_2,
           .uncompared = {"BailingMoeV2ForCausalLM"}},
    Architecture{.name = "bailingmoe2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_qkv", "attn_k_norm", "attn_output", "ffn_norm"}},
                 .tokenizer = ling_tokenizer(),
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
