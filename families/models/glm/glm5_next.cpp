#include <algorithm>

#include "families/blocks/deepseek_experts.h"
#include "families/blocks/delta_attention.h"
#include "families/blocks/hyper_connections.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/sparse_indexer.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

std::vector<bool> glm5_linear_layers(const DecoderBuilder& decoder) {
  if (!decoder.config().has("layer_types")) return periodic_layers(decoder.layer_count(), 4);
  std::vector<bool> linear;
  for (const Json& item : decoder.per_layer("layer_types")) {
    const auto type = item.as<std::string_view>();
    linear.push_back(type == "linear_attention");
    if (!linear.back() && type != "indexed_attention" && type != "deepseek_sparse_attention" &&
        type != "full_attention") {
      throw item.error(R"(should be "linear_attention" or "indexed_attention")");
    }
  }
  return linear;
}

// linear_attn_config overrules the key beside it, and has a bound unless it says that it has none.
void declare_glm5_lower_bound(const DecoderBuilder& decoder) {
  const Config settings = delta_settings(decoder.config());
  std::optional<Json> bound = settings.find("gate_lower_bound");
  if (!bound && !settings.json().has_null("gate_lower_bound")) bound = decoder.config().find("linear_lower_bound");
  if (!bound && decoder.config().has("linear_attn_config") && settings.get("safe_gate", true)) {
    bound = decoder.config().defaults().at("linear_lower_bound");
  }
  if (bound) declare_delta_lower_bound(decoder, *bound);
}

// The indexer scores pools of neighbouring tokens. Returns their size.
uint64_t declare_indexer_pools(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const uint32_t pool = config.count("index_kpool");
  if (pool == 1 || config.count("index_topk") % pool != 0) {
    throw config.unsupported("index_kpool", "needs a divisor of index_topk above 1");
  }
  // Without it, a text's first tokens attend to nothing, and llama.cpp gives NaN.
  config.require_flag("index_kpool_always_select_tail", true);
  decoder.set("attention.indexer.kpool", pool);
  decoder.set("attention.indexer.kpool_select_tail", true);
  decoder.set("attention.layer_norm_epsilon", 1e-6F);
  return pool;
}

}  // namespace

// Mostly delta attention, and sparse latent attention without positions, between several residual streams.
void glm5_next(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 154880, "max_position_embeddings": 1048576, "rms_norm_eps": 1e-5, "q_lora_rank": 1536,
    "kv_lora_rank": 512, "qk_nope_head_dim": 256, "qk_rope_head_dim": 0, "v_head_dim": 256, "index_n_heads": 32,
    "index_head_dim": 128, "index_topk": 2048, "index_kpool": 16,
    "linear_head_dim": 128, "linear_num_heads": 64, "linear_conv_kernel_dim": 4, "linear_lower_bound": -5,
    "first_k_dense_replace": 3, "n_routed_experts": 288, "n_shared_experts": 1, "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048, "topk_group": 1, "norm_topk_prob": true, "routed_scaling_factor": 2.5,
    "swiglu_limit": 10, "hc_mult": 4, "hc_eps": 1e-6, "hc_sinkhorn_iters": 20})";
  const DecoderBuilder decoder(source, model, "glm5-next", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_number("qk_rope_head_dim", 0);
  const HyperConnections streams(decoder, StreamMixing::sinkhorn);
  const DeltaAttention delta(decoder, DeltaGates::low_rank_listed);
  declare_glm5_lower_bound(decoder);
  const LatentAttention attention(decoder, {.rope = LatentRope::none, .direct_query = false, .lite_sizes = false});
  const SparseIndexer indexer(decoder, indexing_layers(decoder));
  const Shape pool = {declare_indexer_pools(decoder), config.count("index_head_dim")};
  const DeepSeekExperts experts(decoder, biased_sigmoid_router(config));
  add_embeddings(decoder, {.head = Head::required});

  std::vector<bool> linear = glm5_linear_layers(decoder);
  const auto first_full = static_cast<uint32_t>(std::ranges::find(linear, false) - linear.begin());
  if (first_full == linear.size()) note_no_full_attention(decoder);
  if (!indexer.is_in(decoder.layer(first_full))) throw config.json().error("gives the first attention no indexer");
  const std::vector<LayerBuilder> layers = layers_with_prediction(decoder);
  linear.resize(layers.size());
  decoder.set_by_layer("attention.head_count_kv", linear, 0, 1);
  declare_swiglu_limit(decoder, Clamped::all);

  for (const LayerBuilder& layer : layers) {
    if (layer.index < decoder.layer_count()) streams.add_to(layer);
    layer.add_norm("attn_norm", "input_layernorm");
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
    if (linear[layer.index]) {
      delta.add_to(layer);
      continue;
    }
    attention.add_to(layer);
    indexer.add_to(layer);
    if (!indexer.is_in(layer)) continue;
    const ModuleBuilder module = layer.part("self_attn.indexer");
    module.copy("indexer_compressor_gate.weight", "index_kpool_compress_gate", {pool[1], layer.sizes.hidden});
    module.add("indexer_compressor_ape.weight", module.take("index_kpool_compress_ape", pool), TensorType::F32);
  }
}

ConvertTower glm5_next_tower;

const Registration kGlm5Next = {
    Family{.name = "GLM-5.3 Flash",
           .kind = FamilyKind::moe,
           .classes = {"Glm5NextForConditionalGeneration"},
           .model_types = {"glm5_next"},
           .architectures = {"glm5-next"},
           .convert = glm5_next},
    Architecture{.name = "glm5-next",
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "ffn_norm"},
                             .usual_blocks = false},
                 .towers = {.vision = glm5_next_tower},
                 .mix = {.unquantized_parts = {"hc_", "indexer.attn_q_b", "indexer.attn_k", "indexer.proj",
                                               "indexer_compressor_gate", "indexer_compressor_ape", "ssm_f_a.weight",
                                               "ssm_f_b.weight", "ssm_g_a.weight", "ssm_g_b.weight", "ssm_beta.weight",
                                               "attn_kv_a_mqa.weight", "attn_k_b.weight", "attn_v_b.weight"},
                         .q8_0_parts = {"attn_q_a", "attn_q_b", "nextn.eh_proj"}}},
};

}  // namespace togguf::families
