#include <algorithm>
#include <functional>
#include <variant>
#include <vector>

#include "families/blocks/deepseek_experts.h"
#include "families/blocks/sparse_indexer.h"
#include "families/blocks/stored_values.h"
#include "families/models/kimi/kimi.h"
#include "families/registry.h"
#include "tensor/schemes/product.h"
#include "tensor/source_tensor.h"

namespace togguf::families {
namespace {

// Each half of a layer reads a mix of the earlier blocks of layers, weighed by a norm and a projection to one score.
// llama.cpp has one vector for the two.
void add_residual_score(const ModuleBuilder& place, std::string_view name, std::string_view source_name,
                        uint64_t hidden) {
  const View norm = place.take(fmt::format("{}_norm.weight", source_name), {hidden});
  const View projection = place.take(fmt::format("{}_proj.weight", source_name), {1, hidden});
  const std::string score = fmt::format("{}_res_score.weight", name);
  if (!std::holds_alternative<MergedEncoding>(projection.pieces().front().source->encoding)) {
    return place.add(score, elementwise_product(norm, projection.reshape({hidden})));
  }
  std::vector<float> product = read_stored_weights(projection);
  std::ranges::transform(product, read_stored_weights(norm), product.begin(), std::multiplies<>());
  place.add(score, View::constant(std::move(product)));
}

SparseIndexer kimi_indexer(const KimiHybrid& kimi) {
  const Config settings(kimi.decoder.config().at("dsa_config"));
  kimi.require_attending_layers(settings.at("dsa_layers"));
  settings.require_number("index_rope_dim", 0);
  settings.require_number("index_topk_freq", 1);
  settings.require_unset("index_topk_pattern");
  settings.require_text("index_k_norm_type", {"layernorm"});
  kimi.decoder.set("attention.layer_norm_epsilon", kimi.decoder.config().positive("rms_norm_eps"));
  return {kimi.decoder, settings};
}

Architecture kimi_k3_record(std::string_view name, NameList unquantized_parts = {}) {
  Architecture record = kimi_hybrid_record(name, kTargetBuild);
  record.mix.unquantized_parts = std::move(unquantized_parts);
  record.towers.vision = kimi_k3_tower;
  record.tokenizer.chats_by_code = true;
  record.ignores_scales.insert(record.ignores_scales.end(),
                               {"ffn_gate", "ffn_up", "ffn_down", "ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"});
  return record;
}

}  // namespace

// Kimi Linear with gates on both kinds of attention, a soft-capped SwiGLU, experts that work in a narrower space, and
// attention across layers in place of the residual sum. K3.1 adds DeepSeek's indexer.
void kimi_k3(const Checkpoint& source, Model& model) {
  const bool indexed = source.text_config().has("dsa_config");
  const KimiHybrid kimi(source, model, indexed ? "kimi-k31" : "kimi-k3", DeltaGates::full_rank_output);
  const DecoderBuilder& decoder = kimi.decoder;
  const Config& config = decoder.config();
  const uint64_t hidden = decoder.sizes.hidden;
  config.require_text("hidden_act", {"situ"});
  decoder.set("activation.situ_beta", config.positive("activation_situ_beta"));
  decoder.set("activation.situ_linear_beta", config.positive("activation_situ_linear_beta"));
  decoder.set("attn_res.block_size", config.count("attn_res_block_size"));
  delta_settings(config).require_flag("use_full_rank_gate", true);
  if (const auto bound = delta_settings(config).find("gate_lower_bound")) declare_delta_lower_bound(decoder, *bound);
  const std::optional<SparseIndexer> indexer = indexed ? std::optional(kimi_indexer(kimi)) : std::nullopt;
  RouterOptions router = biased_sigmoid_router(config);
  if (config.has("routed_expert_hidden_size")) {
    router.routed_hidden = config.count("routed_expert_hidden_size");
    decoder.set_count("expert_latent_length", *router.routed_hidden);
  }
  const DeepSeekExperts experts(decoder, router);
  add_residual_score(decoder, "output", "output_attn_res", hidden);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_residual_score(layer, "attn", "self_attention_res", hidden);
    kimi.add_mixer(layer);
    if (kimi.attends(layer) && config.flag("mla_use_output_gate")) {
      layer.copy_weight("attn_gate", "self_attn.g_proj", {layer.sizes.heads * config.count("v_head_dim"), hidden});
    }
    if (kimi.attends(layer) && indexer) indexer->add_to(layer);
    add_residual_score(layer, "ffn", "mlp_res", hidden);
    experts.add_to(layer);
    if (!router.routed_hidden || !experts.are_in(layer)) continue;
    const ModuleBuilder block = layer.part(sparse_block(layer));
    const uint64_t narrow = *router.routed_hidden;
    block.copy_weight("ffn_routed_down", "routed_expert_down_proj", {narrow, hidden});
    if (config.flag("latent_moe_use_norm")) block.copy_weight("ffn_routed_norm", "routed_expert_norm", {narrow});
    block.copy_weight("ffn_routed_up", "routed_expert_up_proj", {hidden, narrow});
  }
}

const Registration kKimiK3 = {
    Family{.name = "Kimi K3 and K3.1",
           .kind = FamilyKind::moe,
           .classes = {"KimiK3ForConditionalGeneration", "KimiK31ForConditionalGeneration"},
           .model_types = {"kimi_k3", "kimi_k31"},
           .architectures = {"kimi-k3", "kimi-k31"},
           .convert = kimi_k3,
           .uncompared = {"KimiK3ForConditionalGeneration", "KimiK31ForConditionalGeneration"}},
    kimi_k3_record("kimi-k3"),
    kimi_k3_record("kimi-k31", {"indexer.attn_q_b", "indexer.attn_k", "indexer.proj"}),
};

}  // namespace togguf::families
