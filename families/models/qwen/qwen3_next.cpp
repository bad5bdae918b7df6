#include "families/blocks/delta_net.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/qwen_prediction.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void qwen3_next(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
    "linear_num_value_heads": 32, "num_experts": 512, "num_experts_per_tok": 10, "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512})";
  const DecoderBuilder decoder(source, model, "qwen3next", {.defaults = kDefaults, .norm_offset = 1});
  const DeltaNet mixers(decoder, DeltaNet::Layout::fused);
  const Experts experts = declare_qwen_experts(decoder, ExpertWeights::normalized);
  const uint64_t shared_width = declare_shared_expert(decoder);
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder);

  const bool predicts = keeps_prediction_layers(decoder);
  for (const LayerBuilder& layer : predicts ? layers_with_qwen_prediction(decoder) : decoder.layers()) {
    mixers.add_to(layer);
    add_experts(layer, experts);
    add_gated_shared_expert(layer, shared_width);
  }
}

const Registration kQwen3Next = {
    Family{.name = "Qwen3-Next",
           .kind = FamilyKind::moe,
           .classes = {"Qwen3NextForCausalLM"},
           .model_types = {"qwen3_next"},
           .architectures = {"qwen3next"},
           .convert = qwen3_next},
    Architecture{.name = "qwen3next",
                 .oldest_build = kOldestBuild,
                 .oldest_lacks_prediction = true,
                 .tensors = delta_net_tensors(),
                 .lora = LoraLimits{},
                 .ollama = {.engine = OllamaEngine::own, .drops_prediction_layers = true}},
};

}  // namespace togguf::families
