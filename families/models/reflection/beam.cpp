#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The sliding layers have RoPE. The others scale each query by a power of its position.
void add_beam_positions(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  std::vector<bool> sliding = sliding_layers(decoder, 6);
  if (!config.has("layer_types")) sliding.back() = false;
  list_sliding_layers(decoder, sliding);
  const Json by_type = config.find("rope_parameters").value_or(Json());
  if (by_type.has("full_attention") || by_type.has_null("sliding_attention")) {
    throw config.unsupported("rope_parameters", "has RoPE in this family's sliding layers, and only there");
  }
  add_rope(decoder, read_sliding_rope(decoder).value_or(read_rope(decoder)), {});
  // Constants of the model's code.
  decoder.set("attention.temperature_scale", 0.1F);
  decoder.set_count("attention.temperature_length", 2048);
}

}  // namespace

// Gated attention, a norm on both sides of each part, and no shared expert. The graph weighs the residuals by depth.
void beam(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "sliding_window": 512, "first_k_dense_replace": 3, "num_experts": 256,
    "num_experts_per_tok": 8, "moe_intermediate_size": 2560, "norm_topk_prob": true, "n_group": 8, "topk_group": 4,
    "routed_scaling_factor": 2.5, "final_logit_softcapping": 30})";
  const DecoderBuilder decoder(source, model, "beam", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  const Experts experts = declare_experts(decoder);
  const uint32_t dense_layers = std::min(leading_dense_layers(decoder), decoder.layer_count());
  declare_routing(decoder, experts, Gating::sigmoid);
  decoder.set("leading_dense_block_count", dense_layers);
  if (config.has("final_logit_softcapping")) {
    decoder.set("final_logit_softcapping", config.positive("final_logit_softcapping"));
  }
  add_beam_positions(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    const Sizes& sizes = layer.sizes;
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qk_norm = QkNorm::per_head});
    layer.copy_weight("attn_gate", "self_attn.gate_proj", {sizes.heads * sizes.head, sizes.hidden});
    layer.copy("attn_gate.bias", "self_attn.gate_bias", {sizes.heads});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    layer.add_norm("ffn_norm", "pre_feedforward_layernorm");
    if (layer.index < dense_layers) {
      add_feed_forward(layer);
    } else {
      add_biased_experts(layer, experts);
    }
    layer.add_norm("post_ffw_norm", "post_feedforward_layernorm");
  }
}

const Registration kBeam = {
    Family{.name = "Beam",
           .kind = FamilyKind::moe,
           .classes = {"BeamForCausalLM"},
           .model_types = {"beam"},
           .architectures = {"beam"},
           .convert = beam},
    Architecture{.name = "beam",
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "attn_gate", "attn_gate.bias",
                                       "post_attention_norm", "ffn_norm", "post_ffw_norm"}},
                 .tokenizer = {.end_of_turn = "<|return|>"},
                 .lora = LoraLimits{},
                 .pruning = {.periodic = true}},
};

}  // namespace togguf::families
