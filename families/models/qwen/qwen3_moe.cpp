#include "families/blocks/attention.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/rope.h"

namespace togguf::families {

void qwen3_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 4, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
    "norm_topk_prob": false})";
  const Decoder decoder(source, model, "qwen3moe", {.defaults = kDefaults});
  const Experts experts = declare_qwen_experts(decoder, true);
  decoder.config().require_flag("attention_bias", false);
  decoder.config().require_flag("use_sliding_window", false);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const Layer& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    add_experts(layer, experts);
  }
}

}  // namespace togguf::families
