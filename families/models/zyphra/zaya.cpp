#include <algorithm>

#include "families/blocks/feed_forward.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/blocks/stored_values.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

constexpr uint64_t kZayaKernel = 2;

// The model scales and shifts a half's output and the residual apart. llama.cpp adds one bias, after both scales.
void add_zaya_residual(const ModuleBuilder& source, std::string_view half, uint64_t hidden) {
  std::vector<float> bias(hidden);
  for (const auto& [name, part] : {std::pair{"res_scale_hs", "hidden_states"}, {"resid_scale", "residual"}}) {
    const View scale = source.take(fmt::format("{}_scale", part), {hidden});
    source.add(fmt::format("{}_{}.weight", half, name), scale);
    const std::vector<float> scales = read_stored_weights(scale);
    const std::vector<float> shifts = read_stored_weights(source.take(fmt::format("{}_bias", part), {hidden}));
    for (uint64_t i = 0; i < hidden; ++i) bias[i] += shifts[i] * scales[i];
  }
  source.add(fmt::format("{}_resid_scale.bias", half), View::constant(std::move(bias)));
}

// Queries and keys pass two convolutions in time. One head's values are the present token's, the other's the last's.
void add_zaya_attention(const LayerBuilder& layer) {
  const auto& [hidden, heads, kv_heads, head, width, vocabulary] = layer.sizes;
  const ModuleBuilder source = layer.part("self_attn.qkv_proj");
  const uint64_t groups = heads + kv_heads;
  source.copy_weight("attn_q", "q_proj", {heads * head, hidden});
  source.copy_weight("attn_k", "k_proj", {kv_heads * head, hidden});
  source.add("attn_v.weight", View::concat({source.take("v_proj_current.weight", {head, hidden}),
                                            source.take("v_proj_delayed.weight", {head, hidden})}));
  source.add("ssm_conv1d.weight", source.take_depthwise("conv_qk_depthwise", groups * head, kZayaKernel));
  source.copy("ssm_conv1d.bias", "conv_qk_depthwise.bias", {groups * head});
  // [group and out, in, tap] becomes [tap, group, out, in].
  const View grouped = source.take("conv_qk_grouped.weight", {groups * head, head, kZayaKernel});
  source.add("cca_conv_grp.weight", grouped.reshape({groups, head, head, kZayaKernel}).permute({3, 0, 1, 2}),
             TensorType::F32);
  source.copy("cca_conv_grp.bias", "conv_qk_grouped.bias", {groups * head});
  layer.copy("cca_temp.weight", "self_attn.qk_norm.temp", {kv_heads});
  layer.copy_weight("attn_output", "self_attn.o_proj", {hidden, heads * head});
}

// The router is a small network, with one more choice than there are experts: to use none.
void add_zaya_experts(const LayerBuilder& layer, const Experts& experts, uint64_t router_width) {
  const uint64_t hidden = layer.sizes.hidden;
  const ModuleBuilder router = layer.part("mlp.gate");
  router.copy_weight_and_bias("ffn_gate_inp", "down_proj", {router_width, hidden});
  if (layer.index > 0) router.copy("ffn_router_eda.weight", "router_states_scale", {router_width});
  const ModuleBuilder network = router.part("router_mlp");
  network.copy_weight("ffn_router_norm", "norm", {router_width});
  for (const std::string name : {"fc1", "fc2"}) {
    network.add("ffn_router_" + name + ".weight", network.take(name + ".weight", {router_width, router_width}),
                TensorType::F32);
    network.copy("ffn_router_" + name + ".bias", name + ".bias", {router_width});
  }
  network.add("ffn_router_out.weight", network.take("out_proj.weight", {experts.count + 1, router_width}),
              TensorType::F32);
  router.copy("exp_probs_b.bias", "balancing_biases", {experts.count + 1});
  layer.copy("ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj", {experts.count, 2 * experts.width, hidden});
  layer.copy("ffn_down_exps.weight", "mlp.experts.down_proj", {experts.count, hidden, experts.width});
}

}  // namespace

void zaya(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 262272, "num_key_value_heads": 2, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "num_experts": 16, "num_experts_per_tok": 1, "moe_intermediate_size": 2048,
    "router_hidden_size": 256, "tie_word_embeddings": true,
    "rope_parameters": {"hybrid": {"rope_theta": 5000000, "partial_rotary_factor": 0.5}}})";
  DecoderBuilder decoder(source, model, "zaya1", {.defaults = kDefaults});
  const Config& config = decoder.config();
  for (const std::string_view key : {"num_key_value_heads", "cca_time0", "cca_time1"}) config.require_number(key, 2);
  for (const std::string_view key : {"attention_bias", "lm_head_bias"}) config.require_flag(key, false);
  config.require_number("num_experts_per_tok", 1);
  if (config.has("layer_types") &&
      std::ranges::count(decoder.marked_layers("layer_types", "hybrid_sliding", "hybrid"), true) > 0) {
    throw config.unsupported("layer_types", "has no sliding window for this family");
  }
  const Experts experts = declare_experts(decoder);
  const uint64_t hidden = decoder.sizes.hidden;
  decoder.set_feed_forward(experts.width);
  decoder.set_count("ssm.conv_kernel", kZayaKernel);
  decoder.set("router_hidden_size", config.count("router_hidden_size"));
  // The released tokenizer ends every text, but a prompt must stay open.
  model.metadata.set("tokenizer.ggml.add_eos_token", false);
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder);
  decoder.copy("res_scale_in.weight", "input_hidden_states_scale", {hidden});
  decoder.copy("res_scale_in.bias", "input_hidden_states_bias", {hidden});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_zaya_attention(layer);
    add_zaya_residual(layer.part("post_attention_residual_scale"), "attn", hidden);
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    add_zaya_experts(layer, experts, config.count("router_hidden_size"));
    add_zaya_residual(layer.part("post_mlp_residual_scale"), "ffn", hidden);
  }
  drop_prediction_modules(source, {"diffusion_output_layer", "diffusion_markov_head"});
}

const Registration kZaya = {
    Family{.name = "ZAYA1",
           .kind = FamilyKind::moe,
           .classes = {"ZayaForCausalLM"},
           .model_types = {"zaya"},
           .architectures = {"zaya1"},
           .convert = zaya},
    Architecture{.name = "zaya1",
                 .tensors = {.model = {"res_scale_in", "output_norm"},
                             .layer = {"attn_norm", "attn_q", "cca_conv_grp", "attn_output", "ffn_norm",
                                       "ffn_router_out", "ffn_gate_up_exps", "ffn_down_exps"},
                             .usual_blocks = false},
                 .tokenizer = {.keeps_merges = true},
                 .mix = {.unquantized_parts = {"ffn_router_", "cca_conv_grp"}}},
};

}  // namespace togguf::families
