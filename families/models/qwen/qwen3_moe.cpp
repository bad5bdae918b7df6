#include "families/blocks/attention.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void qwen3_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 4, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
    "norm_topk_prob": false})";
  const DecoderBuilder decoder(source, model, "qwen3moe", {.defaults = kDefaults});
  const Experts experts = declare_qwen_experts(decoder, ExpertWeights::normalized);
  decoder.config().require_flag("attention_bias", false);
  decoder.config().require_flag("use_sliding_window", false);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    add_experts(layer, experts);
  }
}

const Registration kQwen3Moe = {
    Family{.name = "Qwen3-MoE",
           .kind = FamilyKind::moe,
           .classes = {"Qwen3MoeForCausalLM"},
           .model_types = {"qwen3_moe"},
           .architectures = {"qwen3moe"},
           .convert = qwen3_moe},
    Architecture{.name = "qwen3moe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .lora = LoraLimits{},
                 .ollama = {.engine = OllamaEngine::own, .problem = kOllamaYarnDiffers, .has_problem = uses_yarn}},
};

}  // namespace togguf::families
