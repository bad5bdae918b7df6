#include <algorithm>

#include "families/blocks/deepseek_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/models/kimi/kimi.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

constexpr std::string_view kKimiLinearDefaults = R"({
  "vocab_size": 163840, "max_position_embeddings": 1048576, "rms_norm_eps": 1e-5, "kv_lora_rank": 512,
  "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "linear_head_dim": 128,
  "linear_conv_kernel_dim": 4, "first_k_dense_replace": 1, "num_local_experts": 256, "n_shared_experts": 1,
  "num_experts_per_tok": 8, "moe_intermediate_size": 1024, "norm_topk_prob": true, "routed_scaling_factor": 2.446,
  "topk_group": 1})";

std::vector<bool> kimi_attending_layers(const DecoderBuilder& decoder) {
  if (decoder.config().has("layer_types")) {
    return decoder.marked_layers("layer_types", "full_attention", "linear_attention");
  }
  const Config settings = delta_settings(decoder.config());
  const std::vector<bool> attends = listed_layers(decoder, settings.at("full_attn_layers"), /*first_number=*/1);
  std::vector<bool> others = listed_layers(decoder, settings.at("kda_layers"), /*first_number=*/1);
  others.flip();
  if (others != attends) throw settings.at("kda_layers").error("should list the layers that full_attn_layers does not");
  return attends;
}

}  // namespace

KimiHybrid::KimiHybrid(const Checkpoint& source, Model& model, std::string_view architecture, DeltaGates gates)
    : decoder(source, model, architecture, {.defaults = kKimiLinearDefaults, .activation = Activation::unchecked}),
      delta_(decoder, gates),
      latent_(decoder, {.rope = LatentRope::none, .lite_sizes = false}),
      attends_(kimi_attending_layers(decoder)) {
  const Config& config = decoder.config();
  config.require_flag("mla_use_nope", true);
  config.require_text("moe_router_activation_func", {"sigmoid"});
  decoder.set("context_length", config.count({"max_position_embeddings", "model_max_length"}));
  decoder.set_by_layer("attention.head_count_kv", attends_, 1, 0);
  if (std::ranges::count(attends_, true) == 0) note_no_full_attention(decoder);
  add_embeddings(decoder, {.head = Head::required});
  drop_prediction_layers(decoder);
}

void KimiHybrid::add_mixer(const LayerBuilder& layer) const {
  layer.add_norm("attn_norm", "input_layernorm");
  attends(layer) ? latent_.add_to(layer) : delta_.add_to(layer);
  layer.add_norm("ffn_norm", "post_attention_layernorm");
}

void KimiHybrid::require_attending_layers(const Json& numbers) const {
  if (listed_layers(decoder, numbers, /*first_number=*/1) != attends_) {
    throw numbers.error("differs from full_attn_layers, but llama.cpp has one kind of attention for them all");
  }
}

Architecture kimi_hybrid_record(std::string_view name, uint32_t oldest_build) {
  return {
      .name = name,
      .oldest_build = oldest_build,
      .tensors = {.model = {"output_norm", "output"},
                  .layer = {"attn_norm", "attn_output", "ffn_norm"},
                  .layer_rules = {{.one_of = {"ssm_a", "attn_kv_a_mqa"}}, {.one_of = {"ffn_down", "ffn_down_exps"}}},
                  .usual_blocks = false},
      .towers = {.vision_modules = {"mm_projector"}},
      .tokenizer = {.tiktoken_rules = "kimi-k2"},
      .ignores_scales = {"output", "attn_q", "attn_k", "attn_v", "attn_gate", "attn_output", "ssm_beta"}};
}

void kimi_linear(const Checkpoint& source, Model& model) {
  const KimiHybrid kimi(source, model, "kimi-linear", DeltaGates::low_rank);
  const Config& config = kimi.decoder.config();
  config.require_text("hidden_act", {"silu", "swish"});
  config.require_flag(config.spelling({"norm_topk_prob", "moe_renormalize"}), true);
  config.require_unset("q_lora_rank");
  delta_settings(config).require_unset("gate_lower_bound");
  const DeepSeekExperts experts(kimi.decoder, biased_sigmoid_router(config));
  for (const LayerBuilder& layer : kimi.decoder.layers()) {
    kimi.add_mixer(layer);
    experts.add_to(layer);
  }
}

const Registration kKimiLinear = {
    Family{.name = "Kimi Linear",
           .kind = FamilyKind::moe,
           .classes = {"KimiLinearForCausalLM"},
           .model_types = {"kimi_linear"},
           .architectures = {"kimi-linear"},
           .convert = kimi_linear},
    kimi_hybrid_record("kimi-linear", kOldestBuild),
};

}  // namespace togguf::families
