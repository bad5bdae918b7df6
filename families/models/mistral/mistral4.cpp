#include "families/blocks/deepseek_experts.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

bool wraps_mistral4(const Json& config) {
  return config.find("text_config").value_or(Json()).get<std::string_view>("model_type", "") == "mistral4";
}

}  // namespace

// DeepSeek V3's attention and experts with a softmax router, and Ministral's growing queries.
void mistral4(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36,
    "num_attention_heads": 32, "max_position_embeddings": 1048576, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "q_lora_rank": 1024, "kv_lora_rank": 256, "qk_nope_head_dim": 64, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "first_k_dense_replace": 0, "n_routed_experts": 128, "n_shared_experts": 1, "num_experts_per_tok": 4,
    "moe_intermediate_size": 2048, "topk_group": 1, "norm_topk_prob": true, "routed_scaling_factor": 1,
    "rope_parameters": {"rope_type": "yarn", "factor": 128, "original_max_position_embeddings": 8192, "mscale": 1,
                        "mscale_all_dim": 1, "llama_4_scaling_beta": 0.1}})";
  DecoderBuilder decoder(source, model, "mistral4", {.defaults = kDefaults});
  decoder.sizes.head = decoder.config().count("qk_nope_head_dim") + decoder.config().count("qk_rope_head_dim");
  const Config rope = read_rope(decoder).parameters;
  // llama.cpp follows another value only under DeepSeek's own architecture.
  rope.require_number("mscale_all_dim", 1);
  const LatentAttention attention(decoder);
  if (rope.has("llama_4_scaling_beta")) {
    decoder.set("attention.temperature_scale", rope.get<float>("llama_4_scaling_beta"));
    decoder.set("attention.temperature_length", rope.count("original_max_position_embeddings"));
  }
  const DeepSeekExperts experts(decoder, {.gating = Gating::softmax});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    attention.add_to(layer);
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
}

ConvertTower pixtral_tower;

const Registration kMistral4 = {
    Family{.name = "Mistral Small 4",
           .kind = FamilyKind::vision,
           .classes = {"Mistral3ForConditionalGeneration"},
           .model_types = {"mistral3"},
           .architectures = {"mistral4"},
           .convert = mistral4,
           .only_if = wraps_mistral4},
    Family{.name = "Mistral Small 4, text only",
           .kind = FamilyKind::moe,
           .classes = {"Mistral4ForCausalLM"},
           .model_types = {"mistral4"},
           .architectures = {"mistral4"},
           .convert = mistral4},
    Architecture{.name = "mistral4",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .towers = {.vision = pixtral_tower},
                 .lora = LoraLimits{.out_of_reach = {"attn_q", "attn_k", "attn_v", "output."}}},
};

}  // namespace togguf::families
