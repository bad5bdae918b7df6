#include "families/blocks/deepseek_experts.h"

#include <algorithm>

namespace togguf::families {

uint32_t leading_dense_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  config.require_number("moe_layer_freq", 1);
  if (!config.has("mlp_layer_types")) return config.get<uint32_t>("first_k_dense_replace");
  const std::vector<bool> sparse = decoder.marked_layers("mlp_layer_types", "sparse", "dense");
  if (!std::is_sorted(sparse.begin(), sparse.end())) {
    throw config.unsupported("mlp_layer_types", "supports dense layers only before the sparse ones");
  }
  return std::ranges::count(sparse, false);
}

RouterOptions biased_sigmoid_router(const Config& config) {
  config.require_text("scoring_func", {"sigmoid"});
  config.require_text("topk_method", {"noaux_tc"});
  return {.gating = Gating::sigmoid, .selection_bias = true};
}

DeepSeekExperts::DeepSeekExperts(const DecoderBuilder& decoder, const RouterOptions& router)
    : experts_(declare_experts(decoder)),
      dense_layers_(leading_dense_layers(decoder)),
      shared_experts_(
          decoder.config().get<uint32_t>(decoder.config().spelling({"n_shared_experts", "num_shared_experts"}), 0)),
      router_(router) {
  if (shared_experts_ == 0) throw decoder.config().unsupported("n_shared_experts", "needs one in this family");
  declare_routing(decoder, experts_, router.gating);
  decoder.set("leading_dense_block_count", dense_layers_);
  decoder.set("expert_shared_count", shared_experts_);
}

void DeepSeekExperts::add_to(const LayerBuilder& layer) const {
  const std::string module = layer.spelling({"mlp", "block_sparse_moe"});
  // When transformers saves Hunyuan 4, it gives these gates the name of the attention's.
  const bool renamed = layer.has("mlp.linear_gate.weight") || layer.has("mlp.shared_experts.linear_gate.weight");
  const Projections names = {.gate = renamed ? "linear_gate" : "gate_proj"};
  if (!are_in(layer)) return add_feed_forward(layer, {.module = module, .names = names});
  const ModuleBuilder block = layer.part(module);
  block.copy_weight("ffn_gate_inp", "gate", {experts_.count, layer.sizes.hidden});
  LayerBuilder routed = layer;
  routed.sizes.hidden = router_.routed_hidden.value_or(layer.sizes.hidden);
  const bool numbered = block.has("experts.0.w1.weight");
  add_experts(routed, experts_,
              {.module = module, .router = "", .names = numbered ? kNumberedProjections : Projections()});
  if (router_.selection_bias) {
    block.copy("exp_probs_b.bias", block.spelling({"gate.e_score_correction_bias", "gate.expert_bias"}),
               {experts_.count});
  }
  add_feed_forward(layer,
                   {.module = module + ".shared_experts", .names = names, .width = shared_width(), .suffix = "_shexp"});
}

void declare_swiglu_limit(const DecoderBuilder& decoder, Clamped clamped) {
  const Config& config = decoder.config();
  const Metadata& metadata = decoder.model().metadata;
  const auto blocks = static_cast<size_t>(metadata.number(metadata.architecture() + ".block_count").value_or(0));
  // 0 means no limit, to the models' own code as to llama.cpp.
  const std::vector<float> limits(blocks, config.get("swiglu_limit", 0.0) == 0 ? 0 : config.positive("swiglu_limit"));
  decoder.set("swiglu_clamp_exp", limits);
  if (clamped == Clamped::all) decoder.set("swiglu_clamp_shexp", limits);
}

}  // namespace togguf::families
