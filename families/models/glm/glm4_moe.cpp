#include "families/blocks/attention.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/models/glm/glm.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

constexpr RouterOptions kGlm4Routing = {.gating = Gating::sigmoid, .selection_bias = true};

void add_glm4_moe_blocks(const DecoderBuilder& decoder, const DeepSeekExperts& experts) {
  const Config& config = decoder.config();
  add_embeddings(decoder);

  for (const LayerBuilder& layer : layers_with_prediction(decoder)) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qkv_bias = config.flag("attention_bias"),
                          .qk_norm = config.flag("use_qk_norm") ? QkNorm::per_head : QkNorm::none});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
}

}  // namespace

void glm4_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151552, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
    "rope_theta": 10000, "partial_rotary_factor": 0.5, "first_k_dense_replace": 1, "n_routed_experts": 128,
    "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 1408, "norm_topk_prob": true,
    "routed_scaling_factor": 1, "topk_group": 1})";
  const DecoderBuilder decoder(source, model, "glm4moe", {.defaults = kDefaults});
  const DeepSeekExperts experts(decoder, kGlm4Routing);
  add_rope(decoder, {.partial = true});
  add_glm4_moe_blocks(decoder, experts);
}

void glm4v_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151424, "hidden_size": 4096, "intermediate_size": 10944, "num_hidden_layers": 46,
    "num_attention_heads": 96, "num_key_value_heads": 8, "max_position_embeddings": 65536, "rms_norm_eps": 1e-5,
    "attention_bias": true, "rope_theta": 10000, "partial_rotary_factor": 0.5, "first_k_dense_replace": 1,
    "n_routed_experts": 128, "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 1408,
    "norm_topk_prob": true, "routed_scaling_factor": 1, "topk_group": 1})";
  const DecoderBuilder decoder(source, model, "glm4moe", {.defaults = kDefaults});
  const DeepSeekExperts experts(decoder, kGlm4Routing);
  add_multimodal_rope(decoder, {.partial = true}, {8, 12, 12});
  add_glm4_moe_blocks(decoder, experts);
}

void solar_open(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 196608, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "rope_theta": 1e6, "first_k_dense_replace": 0, "n_routed_experts": 128,
    "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 1280, "norm_topk_prob": true,
    "routed_scaling_factor": 1, "topk_group": 1})";
  const DecoderBuilder decoder(source, model, "glm4moe", {.defaults = kDefaults});
  const DeepSeekExperts experts(decoder, kGlm4Routing);
  add_rope(decoder, {.partial = true});
  add_glm4_moe_blocks(decoder, experts);
}

ConvertTower glm4v_tower;

const Registration kGlm4Moe = {
    Family{.name = "GLM-4 MoE",
           .kind = FamilyKind::moe,
           .classes = {"Glm4MoeForCausalLM"},
           .model_types = {"glm4_moe"},
           .architectures = {"glm4moe"},
           .convert = glm4_moe},
    Family{.name = "GLM-4.5V and 4.6V",
           .kind = FamilyKind::vision,
           .classes = {"Glm4vMoeForConditionalGeneration"},
           .model_types = {"glm4v_moe"},
           .architectures = {"glm4moe"},
           .convert = glm4v_moe},
    Family{.name = "Solar Open",
           .kind = FamilyKind::moe,
           .classes = {"SolarOpenForCausalLM"},
           .model_types = {"solar_open"},
           .architectures = {"glm4moe"},
           .convert = solar_open},
    Architecture{
        .name = "glm4moe",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_output", "post_attention_norm"}},
        .towers = {.vision = glm4v_tower},
        .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "glm4"}, {.usual = "qwen2", .own = "solar-open"}}},
        .lora = glm4_lora_limits()},
};

}  // namespace togguf::families
