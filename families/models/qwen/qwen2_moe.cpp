#include "families/blocks/attention.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void qwen2_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 16, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "num_experts": 60, "num_experts_per_tok": 4,
    "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632, "qkv_bias": true})";
  const DecoderBuilder decoder(source, model, "qwen2moe", {.defaults = kDefaults});
  const Experts experts = declare_qwen_experts(decoder, ExpertWeights::as_scored);
  const uint64_t shared_width = declare_shared_expert(decoder);
  decoder.config().require_flag("use_sliding_window", false);
  require_square_attention(decoder);
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = decoder.config().flag("qkv_bias")});
    add_experts(layer, experts);
    add_gated_shared_expert(layer, shared_width);
  }
}

const Registration kQwen2Moe = {
    Family{.name = "Qwen2-MoE",
           .kind = FamilyKind::moe,
           .classes = {"Qwen2MoeForCausalLM"},
           .model_types = {"qwen2_moe"},
           .architectures = {"qwen2moe"},
           .convert = qwen2_moe},
    Architecture{.name = "qwen2moe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
