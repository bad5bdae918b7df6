#include "families/models/inkling/inkling2.h"

#include <algorithm>

#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/registry.h"

namespace togguf::families {

ConvertTower inkling2_tower;

namespace {

struct InklingSizes {
  Sizes attention;
  uint64_t reach;  // the distances that have a bias
  uint64_t relative;
  uint64_t kernel;
};

std::vector<bool> inkling_sliding_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (config.has("layer_types")) return decoder.marked_layers("layer_types", "hybrid_sliding", "hybrid");
  if (config.has("local_layer_ids")) return listed_layers(decoder, config.at("local_layer_ids"), /*first_number=*/0);
  return periodic_layers(decoder.layer_count(), 6);
}

// Stored as [lag, channel] with the present first. llama.cpp wants [channel, tap] with the present last.
View taps_of_lags(const View& lags) {
  const View by_channel = lags.transpose(0, 1).reshape({element_count(lags.shape())});
  const uint64_t kernel = lags.size(0);
  std::vector<View> taps;
  taps.reserve(by_channel.size(0));
  for (uint64_t i = 0; i < by_channel.size(0); ++i) {
    taps.push_back(by_channel.slice(0, i / kernel * kernel + (kernel - 1 - i % kernel), 1));
  }
  return View::concat(taps).reshape({lags.size(1), kernel});
}

// Without RoPE: positions enter by short convolutions, and by a bias for each distance that depends on the query.
void add_inkling_attention(const LayerBuilder& layer, const InklingSizes& sizes, bool sliding) {
  const ModuleBuilder source = layer.part("attn");
  const auto& [hidden, heads, kv_heads, head, width, vocabulary] = sizes.attention;
  if (sliding) layer.add_norm("attn_norm", "attn_norm");
  for (const char part : std::string_view(sliding ? "" : "qkv")) {
    layer.add_norm(fmt::format("attn_{}_inp_norm", part), fmt::format("{}_input_norm", part));
  }
  source.copy_weight("attn_q", "wq_du", {heads * head, hidden});
  source.add("attn_q_clip.weight", source.take("q_l2_clip.scale", {heads, head}));
  for (const char part : {'k', 'v'}) {
    const std::string name = fmt::format("attn_{}", part);
    const std::string convolution = fmt::format("{}_sconv", part);
    source.copy_weight(name, fmt::format("w{}_dv", part), {kv_heads * head, hidden});
    source.add(name + "_conv.weight",
               sliding ? source.take_depthwise(convolution, kv_heads * head, sizes.kernel)
                       : taps_of_lags(source.take(convolution + ".static_w", {sizes.kernel, kv_heads * head})));
    if (sliding) continue;
    source.copy(name + "_conv_proj.weight", convolution + ".weight_proj", {kv_heads * sizes.kernel, hidden});
  }
  source.copy_weight("attn_rel", "wr_du", {heads * sizes.relative, hidden});
  source.add("attn_rel_clip.weight", source.take("rel_l2_clip.scale", {heads, sizes.relative}));
  source.add("attn_rel_bias.weight",
             source.take("rel_logits_proj.proj", {sizes.relative, sizes.reach}).transpose(0, 1));
  source.copy_weight("attn_sink_proj", "attn_sink_proj", {heads, hidden});
  source.copy_weight("attn_gate", "gate_attn", {heads * head, hidden});
  source.copy_weight("attn_output", "wo_ud", {hidden, heads * head});
  layer.add("attn_post_conv.weight", layer.take_depthwise("attn_sconv", hidden, sizes.kernel));
}

// The rows of the gate and of the up projection alternate. llama.cpp wants one tensor, with the gate's first.
void add_inkling_experts(const LayerBuilder& layer, const Experts& experts, bool selection_bias) {
  const uint64_t hidden = layer.sizes.hidden;
  const auto [count, used, width] = experts;
  const Shape fused = {count, 2 * width, hidden};
  layer.copy_weight("ffn_gate_inp", "mlp.gate", {count, hidden});
  if (selection_bias) layer.copy("exp_probs_b.bias", "mlp.gate.bias", {count});
  const View alternating = layer.take("mlp.experts.w13_weight", fused).reshape({count, width, 2, hidden});
  layer.add("ffn_gate_up_exps.weight", alternating.transpose(1, 2).reshape(fused));
  layer.copy("ffn_down_exps.weight", "mlp.experts.w2_weight", {count, hidden, width});
}

// llama.cpp wants as many tokens as the model can produce, so the rows that only pad are left out.
void add_inkling_embeddings(const DecoderBuilder& decoder) {
  const Shape padded = {decoder.sizes.vocabulary, decoder.sizes.hidden};
  const uint32_t tokens = decoder.config().count("unpadded_vocab_size");
  if (tokens > padded[0]) throw decoder.config().at("unpadded_vocab_size").error("is more than vocab_size");
  decoder.set("vocab_size", tokens);
  decoder.set("vocab_size_unpadded", tokens);
  decoder.add("token_embd.weight", decoder.take("embed.weight", padded).slice(0, 0, tokens));
  decoder.copy_weight("token_embd_norm", "embed_norm", {padded[1]});
  decoder.add("output_res_query.weight", decoder.take("attn_res.output_query", {padded[1]}));
  decoder.copy_weight("output_norm", "norm", {padded[1]});
  decoder.add("output.weight", decoder.take("unembed.weight", padded).slice(0, 0, tokens));
}

void declare_inkling_numbers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  for (const std::string_view key :
       {"q_bias", "o_bias", "use_global_scale", "pre_norm_pre_affine", "final_norm_pre_affine"}) {
    config.require_flag(key, false);
  }
  for (const std::string_view key : {"use_value_norm_no_gamma", "attn_res_normalize_values"})
    config.require_flag(key, true);
  config.require_number("n_shared_experts", 0);
  config.require_text("scoring_func", {"sigmoid"});
  decoder.set("context_length", config.count({"max_position_embeddings", "model_max_length"}));
  decoder.set_count("rope.dimension_count", 0);
  decoder.set("attention.qk_clip", config.positive("qk_l2_clip_threshold"));
  decoder.set("attention.relative_clip", config.positive("rel_l2_clip_threshold"));
  decoder.set("attention.log_scale_floor", config.count("log_scaling_n_floor"));
  decoder.set("attention.log_scale_alpha",
              config.get<float>("log_scaling_alpha") == 0 ? 0.0F : config.positive("log_scaling_alpha"));
  decoder.set("attn_res.block_size", config.count("n_layers_per_attn_res_block"));
  decoder.set("activation.situ_beta", config.positive("mlp_gate_softcap"));
  decoder.set("activation.situ_linear_beta", config.positive("mlp_up_softcap"));
  decoder.set("expert_weights_scale", config.positive({"route_scale", "routed_scaling_factor"}));
  decoder.set("final_logit_softcapping", config.positive("final_logit_softcapping"));
}

}  // namespace

// Each half of a layer reads a mix of the earlier blocks of layers, which a query of its own weighs.
DecoderBuilder inkling2_decoder(const Checkpoint& source, Model& model, std::string_view architecture,
                                std::string_view defaults) {
  // The model's own activation has no name in hidden_act.
  DecoderBuilder decoder(source, model, architecture, {.defaults = defaults, .activation = Activation::unchecked});
  const Config& config = decoder.config();
  const uint64_t hidden = decoder.sizes.hidden;
  declare_inkling_numbers(decoder);
  const Experts experts = declare_experts(decoder, config.spelling({"moe_intermediate_size", "intermediate_size"}));
  decoder.set_count("feed_forward_length", experts.width);

  const std::string_view kernel_key = config.spelling({"conv_kernel_size", "sconv_kernel_size"});
  const InklingSizes full = {.attention = decoder.sizes,
                             .reach = config.count("rel_extent"),
                             .relative = config.count("d_rel"),
                             .kernel = config.count_up_to({kernel_key}, 64)};
  if (full.kernel < 2) throw config.unsupported(kernel_key, "needs at least 2");
  InklingSizes local = full;
  local.reach = config.count({"sliding_window_size", "sliding_window"});
  if (config.has("swa_num_attention_heads")) local.attention.heads = config.count("swa_num_attention_heads");
  if (config.has("swa_num_key_value_heads")) local.attention.kv_heads = config.count("swa_num_key_value_heads");
  if (config.has("swa_head_dim")) local.attention.head = config.count("swa_head_dim");
  if (local.attention.heads % local.attention.kv_heads != 0) {
    throw config.unsupported("swa_num_key_value_heads", "needs it to divide swa_num_attention_heads");
  }
  const std::vector<bool> sliding = inkling_sliding_layers(decoder);
  if (std::ranges::count(sliding, false) == 0) note_no_full_attention(decoder);
  decoder.set("attention.sliding_window_pattern", sliding);
  decoder.set_count("attention.sliding_window", local.reach);
  decoder.set_by_layer("attention.head_count", sliding, local.attention.heads, full.attention.heads);
  decoder.set_by_layer("attention.head_count_kv", sliding, local.attention.kv_heads, full.attention.kv_heads);
  decoder.set_count("attention.key_length_swa", local.attention.head);
  decoder.set_count("attention.value_length_swa", local.attention.head);
  decoder.set_count("attention.relative_length", full.relative);
  decoder.set_count("attention.relative_extent", full.reach);
  decoder.set_count("shortconv.l_cache", full.kernel);
  add_inkling_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    const bool slides = sliding[layer.index];
    // The first layer has nothing to mix. Full attention mixes for its query, key and value apart.
    if (layer.index > 0) {
      const std::string query = fmt::format("attn_res.attn_queries.{}", layer.index - 1);
      layer.add("attn_res_query.weight", decoder.take(query, slides ? Shape{hidden} : Shape{3, hidden}));
    }
    add_inkling_attention(layer, slides ? local : full, slides);
    layer.add("ffn_res_query.weight", decoder.take(fmt::format("attn_res.mlp_queries.{}", layer.index), {hidden}));
    layer.add_norm("ffn_norm", "mlp_norm");
    add_inkling_experts(layer, experts, config.get("use_gate_bias", true));
    layer.add("ffn_post_conv.weight", layer.take_depthwise("mlp_sconv", hidden, full.kernel));
  }
  drop_prediction_layers(decoder);
  return decoder;
}

void inkling2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 201024, "unpadded_vocab_size": 200058, "num_key_value_heads": 8, "head_dim": 128,
    "max_position_embeddings": 1048576, "rms_norm_eps": 1e-6, "sliding_window_size": 1024, "d_rel": 16,
    "rel_extent": 1024, "log_scaling_n_floor": 128000, "log_scaling_alpha": 0.1, "conv_kernel_size": 4,
    "qk_l2_clip_threshold": 22.627416997969522, "rel_l2_clip_threshold": 8, "n_layers_per_attn_res_block": 6,
    "n_routed_experts": 384, "num_experts_per_tok": 8, "moe_intermediate_size": 2304, "route_scale": 8,
    "mlp_gate_softcap": 4, "mlp_up_softcap": 25, "final_logit_softcapping": 30})";
  Config(source.text_config()).require_unset("loop_config");
  inkling2_decoder(source, model, "inkling2", kDefaults);
}

Architecture inkling2_record(std::string_view name) {
  return {.name = name,
          .tensors = {.model = {"token_embd_norm", "output_res_query", "output_norm", "output"},
                      .layer = {"attn_q", "attn_k", "attn_v", "attn_rel", "attn_output", "ffn_norm", "ffn_gate_inp",
                                "ffn_gate_up_exps", "ffn_down_exps"},
                      .usual_blocks = false},
          .towers = {.vision = inkling2_tower, .audio_modules = {"audio"}},
          .lora = LoraLimits{},
          .ignores_scales = {"output"},
          .mix = {.unquantized_parts = {"_conv.weight", "_clip.weight", "_res_query.weight", "attn_rel_bias.weight",
                                        ".loop_"}}};
}

const Registration kInkling2 = {
    Family{.name = "Inkling 2",
           .kind = FamilyKind::moe,
           .classes = {"Inkling2ForCausalLM", "Inkling2ForConditionalGeneration"},
           .model_types = {"inkling2", "inkling2_text"},
           .architectures = {"inkling2"},
           .convert = inkling2},
    inkling2_record("inkling2"),
};

}  // namespace togguf::families
