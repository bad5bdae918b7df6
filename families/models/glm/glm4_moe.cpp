#include "families/blocks/attention.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"

namespace togguf::families {

void glm4_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151552, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
    "rope_theta": 10000, "partial_rotary_factor": 0.5, "first_k_dense_replace": 1, "n_routed_experts": 128,
    "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 1408, "norm_topk_prob": true,
    "routed_scaling_factor": 1, "topk_group": 1})";
  const Decoder decoder(source, model, "glm4moe", {.defaults = kDefaults});
  const Config& config = decoder.config();
  const DeepSeekExperts experts(decoder, Gating::sigmoid, true);
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder);

  for (const Layer& layer : layers_with_prediction(decoder)) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qkv_bias = config.flag("attention_bias"),
                          .qk_norm = config.flag("use_qk_norm") ? QkNorm::per_head : QkNorm::none});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
}

}  // namespace togguf::families
