#include "families/blocks/attention.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/rope.h"

namespace togguf::families {

void qwen2_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 16, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "num_experts": 60, "num_experts_per_tok": 4,
    "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632, "qkv_bias": true})";
  const Decoder decoder(source, model, "qwen2moe", {.defaults = kDefaults});
  const Experts experts = declare_qwen_experts(decoder, false);
  const uint64_t shared_width = declare_shared_expert(decoder);
  decoder.config().require_flag("use_sliding_window", false);
  require_square_attention(decoder);
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::required});

  for (const Layer& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = decoder.config().flag("qkv_bias")});
    add_experts(layer, experts);
    add_gated_shared_expert(layer, shared_width);
  }
}

}  // namespace togguf::families
