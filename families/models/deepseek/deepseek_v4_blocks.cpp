#include "families/models/deepseek/deepseek_v4_blocks.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "families/blocks/deepseek_experts.h"
#include "families/blocks/rope.h"
#include "families/blocks/tied_head.h"

namespace togguf::families {
namespace {

// Layers with a window alone turn unscaled. The others have a base of their own, and YaRN without its magnitude.
void add_deepseek_v4_rope(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const Json stated =
      config.find({"rope_scaling", "rope_parameters"}).value_or(Json::parse("{}", config.json().file()));
  const bool is_nested = stated.has("main") && stated.has("compress");
  const Config plain(is_nested ? stated.at("main") : Json());
  const Config scaled(is_nested ? stated.at("compress") : stated);
  plain.require_text("rope_type", {"default"});
  const auto type = scaled.get<std::string>("rope_type", scaled.get<std::string>("type", "default"));
  if (type == "yarn" && scaled.get("attention_factor", is_nested ? 0.0 : 1.0) != 1) {
    throw scaled.unsupported("attention_factor", "supports only 1 for this family");
  }

  const auto fraction_in = [&](const Config& part) {
    return is_nested ? part.find("partial_rotary_factor") : config.find("partial_rotary_factor");
  };
  double fraction = config.get<double>("qk_rope_head_dim", static_cast<double>(decoder.sizes.head) / 8) /
                    static_cast<double>(decoder.sizes.head);
  if (const auto stated_fraction = fraction_in(scaled)) fraction = stated_fraction->as<double>();
  if (!(fraction > 0 && fraction <= 1)) throw config.json().error("turns no part of a head, or more than all of it");
  plain.require_number("partial_rotary_factor", fraction);

  const float base = is_nested ? scaled.positive("rope_theta") : config.positive("compress_rope_theta");
  add_rope(decoder, {scaled, type, base, fraction},
           {.partial = true, .own_yarn_magnitude = true, .inexact_yarn = true});
  decoder.set("attention.compress_rope_freq_base", base);
  decoder.set("rope.freq_base", (is_nested ? plain : config).positive("rope_theta"));
}

void add_deepseek_v4_embeddings(const DecoderBuilder& decoder) {
  const Checkpoint& whole = decoder.whole_checkpoint();
  const auto [input, output] =
      take_vocabulary(decoder.under_any({"embed", "embed_tokens"}), whole.under_any({"head", "lm_head"}),
                      {decoder.sizes.vocabulary, decoder.sizes.hidden}, decoder.config().flag("tie_word_embeddings"));
  decoder.add("token_embd.weight", input);
  decoder.copy_weight("output_norm", "norm", {decoder.sizes.hidden});
  decoder.add("output.weight", output.value_or(input));
}

}  // namespace

DeepSeekV4Blocks::DeepSeekV4Blocks(const DecoderBuilder& decoder, const std::vector<uint32_t>& ratios,
                                   uint32_t hash_layers)
    : streams_(decoder, StreamMixing::sinkhorn),
      indexer_(declare_indexer(decoder)),
      experts_(declare_experts(decoder)),
      query_rank_(decoder.config().count("q_lora_rank")),
      output_groups_(decoder.config().count("o_groups")),
      output_rank_(decoder.config().count("o_lora_rank")),
      hash_layers_(hash_layers) {
  const Config& config = decoder.config();
  config.require_number("num_key_value_heads", 1);
  for (const char* key : {"attention_bias", "mlp_bias"}) config.require_flag(key, false);
  if (decoder.sizes.heads % output_groups_ != 0) throw config.unsupported("o_groups", "needs a divisor of the heads");
  add_deepseek_v4_rope(decoder);
  decoder.set_count("attention.head_count_kv", 1);
  decoder.set_count("attention.q_lora_rank", query_rank_);
  decoder.set_count("attention.output_group_count", output_groups_);
  decoder.set_count("attention.output_lora_rank", output_rank_);
  decoder.set("attention.sliding_window", config.count("sliding_window"));
  decoder.set("attention.compress_ratios", ratios);

  config.require_text("scoring_func", {"sqrtsoftplus"});
  config.require_text("topk_method", {"noaux_tc"});
  config.require_flag("norm_topk_prob", true);
  for (const char* key : {"n_shared_experts", "gate_temp"}) config.require_number(key, 1);
  decoder.set("expert_gating_func", static_cast<uint32_t>(Gating::sqrt_softplus));
  decoder.set("expert_weights_norm", true);
  decoder.set("expert_weights_scale", config.positive("routed_scaling_factor"));
  decoder.set_count("expert_shared_count", 1);
  decoder.set("hash_layer_count", hash_layers_);
  declare_swiglu_limit(decoder, Clamped::all);

  add_deepseek_v4_embeddings(decoder);
  if (const Checkpoint draft = decoder.whole_checkpoint().under("mtp"); !draft.empty()) {
    draft.drop_all();
    decoder.notice(
        "prediction-layers-left-out",
        "left out the draft layers, which llama.cpp runs only from a file of their own that its converter makes");
  }
}

void DeepSeekV4Blocks::add_to(const LayerBuilder& layer) const {
  streams_.add_to(layer);
  layer.add_norm("attn_norm", layer.spelling({"attn_norm", "input_layernorm"}));
  add_attention(layer);
  layer.add_norm("ffn_norm", layer.spelling({"ffn_norm", "post_attention_layernorm"}));
  add_router_and_experts(layer);
}

void DeepSeekV4Blocks::add_attention(const LayerBuilder& layer) const {
  const Sizes& sizes = layer.sizes;
  const ModuleBuilder source = deepseek_v4_attention(layer);
  const uint64_t all_heads = sizes.heads * sizes.head;
  const uint64_t all_groups = output_groups_ * output_rank_;
  source.copy_weight("attn_q_a", source.spelling({"wq_a", "q_a_proj"}), {query_rank_, sizes.hidden});
  source.copy_weight("attn_q_a_norm", source.spelling({"q_norm", "q_a_norm"}), {query_rank_});
  source.copy_weight("attn_q_b", source.spelling({"wq_b", "q_b_proj"}), {all_heads, query_rank_});
  source.copy_weight("attn_kv", source.spelling({"wkv", "kv_proj"}), {sizes.head, sizes.hidden});
  // transformers saves this one as "norm" when it restores DeepSeek's names.
  source.copy_weight("attn_kv_a_norm", source.spelling({"kv_norm", "norm"}), {sizes.head});
  source.copy("attn_sinks.weight", source.spelling({"attn_sink", "sinks"}), {sizes.heads});
  source.copy_weight("attn_output_a", source.spelling({"wo_a", "o_a_proj"}), {all_groups, all_heads / output_groups_});
  source.copy_weight("attn_output_b", source.spelling({"wo_b", "o_b_proj"}), {sizes.hidden, all_groups});
}

void DeepSeekV4Blocks::add_router_and_experts(const LayerBuilder& layer) const {
  const std::string module = layer.spelling({"ffn", "mlp"});
  const auto names_in = [&](std::string_view part) {
    return layer.under(module).under(part).under("w1").empty() ? Projections() : kNumberedProjections;
  };
  add_experts(layer, experts_, {.module = module, .names = names_in("experts.0")});
  add_feed_forward(layer, {.module = module + ".shared_experts",
                           .names = names_in("shared_experts"),
                           .width = experts_.width,
                           .suffix = "_shexp"});

  const ModuleBuilder router = layer.part(module + ".gate");
  const std::string bias = router.spelling({"bias", "e_score_correction_bias"});
  if (layer.index < hash_layers_) {
    layer.add("ffn_gate_tid2eid.weight", router.take_integers("tid2eid", {layer.sizes.vocabulary, experts_.used}),
              TensorType::I32);
    router.drop(bias);  // models with a tower store one that nothing reads
  } else {
    router.copy("exp_probs_b.bias", bias, {experts_.count});
  }
  // An image's tokens are routed with a bias of their own.
  if (router.has("bias_vl")) router.copy("exp_probs_b_vl.bias", "bias_vl", {experts_.count});
}

void DeepSeekV4Blocks::add_indexer_queries(const ModuleBuilder& indexer, uint64_t hidden) const {
  indexer.copy_weight("indexer.attn_q_b", indexer.spelling({"wq_b", "q_b_proj"}),
                      {indexer_.heads * indexer_.head, query_rank_});
  indexer.copy_weight("indexer.proj", indexer.spelling({"weights_proj", "scorer.weights_proj"}),
                      {indexer_.heads, hidden});
}

ModuleBuilder deepseek_v4_attention(const LayerBuilder& layer) {
  return layer.part(layer.spelling({"attn", "self_attn"}));
}

std::vector<uint32_t> stated_compress_ratios(const DecoderBuilder& decoder, std::initializer_list<uint32_t> allowed) {
  const Json stated = decoder.config().at("compress_ratios");
  if (stated.size() < decoder.layer_count()) {
    throw stated.error(fmt::format("has {} items, but num_hidden_layers is {}", stated.size(), decoder.layer_count()));
  }
  std::vector<uint32_t> ratios;
  for (const Json& item : stated.elements()) {
    if (ratios.size() == decoder.layer_count()) break;
    ratios.push_back(item.as<uint32_t>());
    if (std::ranges::count(allowed, ratios.back()) == 0) {
      throw item.error(fmt::format("is {}, but llama.cpp supports only {}", ratios.back(), fmt::join(allowed, ", ")));
    }
  }
  return ratios;
}

}  // namespace togguf::families
