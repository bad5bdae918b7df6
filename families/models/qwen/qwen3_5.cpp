#include "families/blocks/delta_net.h"
#include "families/blocks/pooling.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/qwen_prediction.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Adds all but the feed-forward networks. Returns the layers, with those that predict the next token last.
std::vector<LayerBuilder> add_qwen3_5_mixers(const DecoderBuilder& decoder) {
  const DeltaNet mixers(decoder, DeltaNet::Layout::separate);
  add_multimodal_rope(decoder, {.partial = true}, {11, 11, 10});
  add_embeddings_or_pooling(decoder);
  std::vector<LayerBuilder> layers = layers_with_qwen_prediction(decoder);
  for (const LayerBuilder& layer : layers) mixers.add_to(layer);
  return layers;
}

}  // namespace

void qwen3_5(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 248320, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32,
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
    "linear_num_value_heads": 32})";
  const DecoderBuilder decoder(source, model, "qwen35", {.defaults = kDefaults, .norm_offset = 1});
  for (const LayerBuilder& layer : add_qwen3_5_mixers(decoder)) add_feed_forward(layer);
}

void qwen3_5_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40, "num_attention_heads": 16,
    "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128,
    "linear_value_head_dim": 128, "linear_num_key_heads": 16, "linear_num_value_heads": 32, "num_experts": 256,
    "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})";
  const DecoderBuilder decoder(source, model, "qwen35moe", {.defaults = kDefaults, .norm_offset = 1});
  const Experts experts = declare_qwen_experts(decoder, ExpertWeights::normalized);
  const uint64_t shared_width = declare_shared_expert(decoder);
  for (const LayerBuilder& layer : add_qwen3_5_mixers(decoder)) {
    add_experts(layer, experts);
    add_gated_shared_expert(layer, shared_width);
  }
}

ConvertTower qwen3_vl_tower;

const Registration kQwen35 = {
    Family{.name = "Qwen3.5",
           .classes = {"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration", "Qwen3_5TextModel"},
           .model_types = {"qwen3_5_text", "qwen3_5"},
           .architectures = {"qwen35"},
           .convert = qwen3_5},
    Family{.name = "Qwen3.5-MoE",
           .kind = FamilyKind::moe,
           .classes = {"Qwen3_5MoeForCausalLM", "Qwen3_5MoeForConditionalGeneration"},
           .model_types = {"qwen3_5_moe_text", "qwen3_5_moe"},
           .architectures = {"qwen35moe"},
           .convert = qwen3_5_moe},
    Architecture{
        .name = "qwen35",
        .oldest_build = kOldestBuild,
        .tensors = delta_net_tensors(),
        .towers = {.vision = qwen3_vl_tower},
        .lora = LoraLimits{},
        .ollama = {.engine = OllamaEngine::own, .projector = OllamaProjector::fails, .drops_prediction_layers = true}},
    Architecture{
        .name = "qwen35moe",
        .oldest_build = kOldestBuild,
        .tensors = delta_net_tensors(),
        .towers = {.vision = qwen3_vl_tower},
        .lora = LoraLimits{},
        .mix = {.narrow_prediction_routers = true},
        .ollama = {.engine = OllamaEngine::own, .projector = OllamaProjector::fails, .drops_prediction_layers = true}},
};

}  // namespace togguf::families
