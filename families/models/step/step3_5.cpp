#include <cmath>

#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/prediction_layers.h"
#include "families/models/step/step_layers.h"
#include "families/registry.h"

namespace togguf::families {

// The sliding layers have more heads and a RoPE of their own. A gate scales each head's output.
void step3_5(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128815, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 128000,
    "rms_norm_eps": 1e-5, "rope_theta": 10000, "n_routed_experts": 288, "num_experts_per_tok": 8,
    "moe_intermediate_size": 1280, "share_expert_dim": 1280, "moe_router_scaling_factor": 1})";
  const DecoderBuilder decoder(source, model, "step35", {.defaults = kDefaults, .norm_offset = 1});
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_flag("mlp_bias", false);
  config.require_flag("zero_centered", true);
  config.require_flag("norm_expert_weight", true);
  config.require_text("moe_router_activation", {"sigmoid"});
  for (const bool turns : config.get<std::vector<bool>>("use_rope_layers", {})) {
    if (!turns) throw config.unsupported("use_rope_layers", "has RoPE in every layer of this family");
  }
  const Experts experts = declare_experts(decoder);
  const uint32_t shared_width = config.count({"share_expert_dim", "share_expert_dims"});
  const auto head = static_cast<float>(decoder.sizes.head);
  const float query_scale =
      config.has("query_pre_attn_scalar") ? std::sqrt(head / config.positive("query_pre_attn_scalar")) : 1;
  declare_router(decoder, {.scale = config.positive("moe_router_scaling_factor")});
  decoder.set("expert_shared_feed_forward_length", shared_width);

  std::vector<LayerBuilder> layers = layers_with_prediction(decoder);
  const std::vector<bool> sliding = add_step_window(decoder, layers.size());
  const Sizes sliding_sizes = declare_step_heads(decoder, sliding);
  add_step_rope(decoder, sliding);
  declare_step_limits(decoder, layers.size());
  add_embeddings(decoder, {.head = Head::required});

  for (LayerBuilder& layer : layers) {
    if (sliding[layer.index]) layer.sizes = sliding_sizes;
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head, .query_scale = query_scale});
    layer.copy_weight("attn_gate", "self_attn.g_proj", {layer.sizes.heads, layer.sizes.hidden});
    // llama.cpp too tells a sparse layer by its router.
    if (layer.has("moe.gate.weight") || layer.has("mlp.gate.weight")) {
      add_biased_experts(layer, experts);
      add_shared_expert(layer, shared_width);
    } else {
      add_feed_forward(layer);
    }
  }
}

ConvertTower step3_tower;

const Registration kStep35 = {
    Family{.name = "Step 3.5 and 3.7",
           .kind = FamilyKind::moe,
           .classes = {"Step3p7ForConditionalGeneration", "Step3p7FlashForCausalLM", "Step3p5ForCausalLM"},
           .model_types = {"step3p7", "step3p5"},
           .architectures = {"step35"},
           .convert = step3_5,
           .uncompared = {"Step3p7FlashForCausalLM", "Step3p5ForCausalLM"}},
    Architecture{.name = "step35",
                 .oldest_build = kOldestBuild,
                 .oldest_lacks_prediction = true,
                 .tensors = {.model = {"output_norm", "output"}, .layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .towers = {.vision = step3_tower, .vision_modules = {"vit_large_projector"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
