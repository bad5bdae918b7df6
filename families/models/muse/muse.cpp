#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Sliding layers have RoPE, and the others no positions at all.
void add_muse_positions(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const Rope rope = add_rope(decoder);
  add_sliding_rope(decoder, rope);

  std::vector<bool> turning(decoder.layer_count());
  for (size_t i = 0; i < turning.size(); ++i) turning[i] = (turning.size() - 1 - i) % 4 != 0;
  const std::vector<bool> sliding = config.has("layer_types") ? sliding_layers(decoder, 0) : turning;
  if (config.has("layer_rope_theta")) {
    turning.clear();
    for (const Json& base : decoder.per_layer("layer_rope_theta")) {
      turning.push_back(base.as<float>() != 0);
      if (turning.back() && base.as<float>() != rope.base) {
        throw config.unsupported("layer_rope_theta", "has one base for all layers, rope_theta");
      }
    }
  }
  if (turning != sliding) throw config.unsupported("layer_rope_theta", "has RoPE in just the sliding layers");
  if (std::ranges::count(sliding, true) == 0) throw config.unsupported("layer_types", "needs a sliding layer");
  if (std::ranges::count(sliding, false) == 0) note_no_full_attention(decoder);
  decoder.set("attention.sliding_window", config.count("sliding_window"));
  decoder.set("attention.sliding_window_pattern", sliding);
}

// Adds what Glimmer and Spark share, and returns the layers for the rest.
std::vector<LayerBuilder> add_muse_attention(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const Sizes& sizes = decoder.sizes;
  config.require_flag("attention_bias", false);
  decoder.set("logit_scale", config.positive("output_multiplier"));
  decoder.set("final_logit_softcapping", config.positive("final_logit_softcapping"));
  add_muse_positions(decoder);
  add_embeddings(decoder, {.head = Head::required});

  std::vector<LayerBuilder> layers = decoder.layers();
  for (LayerBuilder& layer : layers) {
    layer.norm_offset = 1;  // which the final norm lacks
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.interleave_rope = true});
    // The model's norms of the query and the key have no weights, so llama.cpp's carry the query's scale.
    layer.add("attn_q_norm.weight", View::filled({sizes.head}, config.positive("qk_scale_factor")));
    layer.add("attn_k_norm.weight", View::filled({sizes.head}, 1));
    layer.copy_weight("attn_gate", "self_attn.gate_proj", {sizes.heads * sizes.head, sizes.hidden});
    layer.add_norm("ffn_norm", "pre_feedforward_layernorm");
    layer.add_norm("post_ffw_norm", "post_feedforward_layernorm");
  }
  return layers;
}

// The stream becomes alpha * stream + beta * branch, where beta = sigmoid(gate / temperature) and
// alpha = sqrt(1 - beta^2), with a floor under the root.
void add_residual_gate(const LayerBuilder& layer, std::string_view name, std::string_view module, float temperature) {
  const View over_beta = layer.under(module).take("gate", {layer.sizes.hidden}).times(-1 / temperature).exp().plus(1);
  layer.add(fmt::format("{}_alpha.weight", name), over_beta.power(-2).times(-1).plus(1).at_least(1e-3F).power(0.5F));
  layer.add(fmt::format("{}_beta.weight", name), over_beta.power(-1));
}

// The experts work in a narrower space than the router.
void add_latent_experts(LayerBuilder layer, const Experts& experts, uint64_t latent, float router_scale) {
  const uint64_t hidden = layer.sizes.hidden;
  layer.add("ffn_gate_inp.weight", layer.take("mlp.gate.weight", {experts.count, hidden}).times(router_scale));
  layer.copy("exp_probs_b.bias", "mlp.gate.e_score_correction_bias", {experts.count});
  layer.copy_weight("ffn_latent_down", "mlp.pre_expert_proj", {latent, hidden});
  layer.copy_weight("ffn_latent_up", "mlp.post_expert_proj", {hidden, latent});
  layer.sizes.hidden = latent;
  layer.add_norm("ffn_pre_exp_norm", "mlp.pre_expert_norm");
  add_experts(layer, experts, {.router = ""});
  layer.add_norm("ffn_post_exp_norm", "mlp.experts.post_expert_norm");
}

}  // namespace

void muse_glimmer(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 202048, "hidden_size": 6656, "intermediate_size": 19968, "num_hidden_layers": 52,
    "num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "rope_theta": 10000, "sliding_window": 2048, "final_logit_softcapping": 20,
    "qk_scale_factor": 3.87, "output_multiplier": 0.19611613513818404})";
  const DecoderBuilder decoder(source, model, "muse-glimmer", {.defaults = kDefaults});
  decoder.config().require_text("hidden_activation", {"silu", "swish"});
  decoder.config().require_number("post_norm_eps", 1e-8);

  for (const LayerBuilder& layer : add_muse_attention(decoder)) {
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    add_feed_forward(layer);
  }
}

void muse_spark(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 202048, "hidden_size": 8192, "intermediate_size": 16384, "num_hidden_layers": 62,
    "num_attention_heads": 128, "num_key_value_heads": 16, "head_dim": 64, "max_position_embeddings": 1048576,
    "rms_norm_eps": 1e-5, "rope_theta": 10000, "rope_parameters": {"rope_theta": 500000}, "sliding_window": 2048,
    "final_logit_softcapping": 20, "qk_scale_factor": 5.4730064863875, "output_multiplier": 0.1767766952966369,
    "post_norm_eps": 1e-8, "num_local_experts": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 4096,
    "moe_hidden_size": 4096, "routed_scaling_factor": 1, "residual_gate_temperature": 0.3, "norm_topk_prob": true})";
  const DecoderBuilder decoder(source, model, "muse-spark", {.defaults = kDefaults});
  const Config& config = decoder.config();
  if (config.has("mlp_layer_types") &&
      std::ranges::count(decoder.marked_layers("mlp_layer_types", "dense", "sparse"), true) > 0) {
    throw config.unsupported("mlp_layer_types", "has no dense layers in this family");
  }
  const Experts experts = declare_experts(decoder);
  declare_routing(decoder, experts, Gating::sigmoid);
  decoder.set("moe_latent_size", config.count("moe_hidden_size"));
  decoder.set("post_norm_epsilon", config.positive("post_norm_eps"));
  const float temperature = config.positive("residual_gate_temperature");

  for (const LayerBuilder& layer : add_muse_attention(decoder)) {
    add_residual_gate(layer, "attn_resid", "post_attention_residual_gate", temperature);
    add_latent_experts(layer, experts, config.count("moe_hidden_size"), config.positive("output_multiplier"));
    add_residual_gate(layer, "ffn_resid", "post_feedforward_residual_gate", temperature);
  }
}

ConvertTower muse_tower;

const Registration kMuse = {
    Family{.name = "Muse Glimmer",
           .kind = FamilyKind::vision,
           .classes = {"MuseGlimmerForConditionalGeneration"},
           .model_types = {"muse_glimmer"},
           .architectures = {"muse-glimmer"},
           .convert = muse_glimmer},
    Family{.name = "Muse Spark",
           .kind = FamilyKind::vision,
           .classes = {"MuseSparkForConditionalGeneration"},
           .model_types = {"muse_spark"},
           .architectures = {"muse-spark"},
           .convert = muse_spark},
    Architecture{.name = "muse-glimmer",
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_gate", "attn_k_norm", "post_attention_norm",
                                       "ffn_norm", "post_ffw_norm"}},
                 .towers = {.vision = muse_tower, .vision_modules = {"vision_adapter", "vision_projection"}},
                 .tokenizer = {.rules_names = {{.usual = "gpt-4o", .own = "llama4"}}, .end_of_turn = "<|eot|>"},
                 .lora = LoraLimits{}},
    Architecture{.name = "muse-spark",
                 .tensors = {.layer = {"attn_norm", "attn_q", "attn_k", "attn_v", "attn_output", "attn_gate",
                                       "attn_resid_alpha", "attn_resid_beta", "ffn_norm", "ffn_gate_inp",
                                       "ffn_latent_down", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps",
                                       "ffn_latent_up", "post_ffw_norm", "ffn_resid_alpha", "ffn_resid_beta"},
                             .usual_blocks = false},
                 .towers = {.vision = muse_tower, .vision_modules = {"vision_adapter", "vision_projection"}},
                 .tokenizer = {.rules_names = {{.usual = "gpt-4o", .own = "llama4"}}, .end_of_turn = "<|eot|>"},
                 .lora = LoraLimits{},
                 .mix = {.q8_0_parts = {"ffn_latent", "attn_gate.weight"}}},
};

}  // namespace togguf::families
