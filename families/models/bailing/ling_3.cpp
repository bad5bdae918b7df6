#include <algorithm>

#include "families/blocks/delta_attention.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/models/bailing/ling.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The last layer of each group attends, and so do those after the last whole group.
std::vector<bool> ling_attending_layers(const DecoderBuilder& decoder) {
  if (decoder.config().has("layer_types")) {
    return decoder.marked_layers("layer_types", "full_attention", "linear_attention");
  }
  const uint32_t group = decoder.config().count("layer_group_size");
  std::vector<bool> attends = periodic_layers(decoder.layer_count() / group * group, group);
  attends.flip();
  attends.resize(decoder.layer_count(), true);
  return attends;
}

// A limit for each block, with 0 for none.
void declare_ling_limits(const DecoderBuilder& decoder, std::string_view key, std::string_view list, size_t blocks) {
  if (!decoder.config().has(list)) return;
  std::vector<float> limits;
  for (const Json& item : decoder.config().at(list).elements()) {
    limits.push_back(item.is_null() || item.as<float>() == 0 ? 0 : as_positive(item));
  }
  if (limits.size() < decoder.layer_count())
    throw decoder.config().at(list).error("should have a limit for each layer");
  limits.resize(blocks);
  decoder.set(key, limits);
}

// llama.cpp's graph turns the rotary part as it would a whole head, without DeepSeek's kind of YaRN.
void add_ling_3_rope(DecoderBuilder decoder) {
  decoder.config().require_flag("use_mla_nope", false);
  decoder.config().require_flag("rope_interleave", true);
  Rope rope = read_rope(decoder);
  rope.parameters.require_number("mscale_all_dim", 0);
  rope.fraction = 1;  // which is of head_dim, and only restates qk_rope_head_dim
  decoder.sizes.head = decoder.config().count("qk_rope_head_dim");
  add_rope(decoder, rope, {});
}

}  // namespace

void ling_3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 157184, "head_dim": 128, "max_position_embeddings": 262144, "rms_norm_eps": 1e-6,
    "rope_theta": 6000000, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "layer_group_size": 6, "short_conv_kernel_size": 4, "kda_lower_bound": -5, "first_k_dense_replace": 2,
    "num_local_experts": 512, "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
    "n_group": 8, "topk_group": 4, "norm_topk_prob": true, "routed_scaling_factor": 2.5})";
  const DecoderBuilder decoder(source, model, "bailingmoe3", {.defaults = kDefaults});
  const Config& config = decoder.config();
  for (const std::string_view key : {"no_kda_lora", "kda_safe_gate", "linear_silu"}) config.require_flag(key, true);
  config.require_text("gated_attention_proj_granularity_type", {"head_wise"});
  decoder.set("context_length", config.count({"max_position_embeddings", "model_max_length"}));
  const DeltaAttention delta(decoder, DeltaGates::full_rank);
  declare_delta_lower_bound(decoder, config.at("kda_lower_bound"));
  const LatentAttention latent(decoder, {.rope = LatentRope::none, .lite_sizes = false});
  add_ling_3_rope(decoder);
  const RouterOptions router = ling_router(config);
  const DeepSeekExperts experts(decoder, router);
  decoder.set_count("expert_shared_feed_forward_length", experts.shared_width());
  add_embeddings(decoder, {.embedding = "word_embeddings"});

  const std::vector<LayerBuilder> layers = layers_with_prediction(decoder, "layer_output_norm");
  std::vector<bool> attends = ling_attending_layers(decoder);
  if (std::ranges::count(attends, true) == 0) note_no_full_attention(decoder);
  attends.resize(layers.size(), true);
  decoder.set_by_layer("attention.head_count_kv", attends, 1, 0);
  declare_ling_limits(decoder, "swiglu_clamp_exp", "expert_swiglu_limit_list", layers.size());
  declare_ling_limits(decoder, "swiglu_clamp_shexp", "share_expert_swiglu_limit_list", layers.size());
  for (const LayerBuilder& layer : layers) {
    layer.add_norm("attn_norm", "input_layernorm");
    if (attends[layer.index]) {
      latent.add_to(layer);
      layer.copy_weight("attn_gate", "attention.g_proj", {layer.sizes.heads, layer.sizes.hidden});
    } else {
      delta.add_to(layer, "attention");
    }
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
}

const Registration kLing3 = {
    Family{.name = "Ling 3",
           .kind = FamilyKind::moe,
           .classes = {"BailingMoeV3ForCausalLM", "BailingHybridForCausalLM"},
           .model_types = {"bailing_hybrid"},
           .architectures = {"bailingmoe3"},
           .convert = ling_3},
    Architecture{
        .name = "bailingmoe3",
        .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"},
                    .layer_rules = {{.one_of = {"ssm_a", "attn_kv_a_mqa"}}, {.one_of = {"ffn_down", "ffn_down_exps"}}},
                    .usual_blocks = false},
        .tokenizer = ling_tokenizer(),
        .lora = LoraLimits{.out_of_reach = {"attn_", "ssm_", "output."}},
        .ignores_scales = {"output", "attn_q", "attn_k", "attn_v", "attn_gate", "attn_output", "ssm_beta"}},
};

}  // namespace togguf::families
