#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// For a list of a number for each layer, as MiniMax publishes them.
std::vector<bool> nonzero_layers(const DecoderBuilder& decoder, const Json& list) {
  if (list.size() != decoder.layer_count()) throw list.error("should have an item for each layer");
  const auto numbers = list.as<std::vector<uint32_t>>();
  return {numbers.begin(), numbers.end()};
}

// llama.cpp gives the first layers dense networks and full attention, and the rest experts and an indexer.
uint32_t minimax_dense_layers(const DecoderBuilder& decoder, const Config& sparse) {
  const Config& config = decoder.config();
  std::vector<bool> routed(decoder.layer_count(), true);
  if (config.has("moe_layer_freq")) routed = nonzero_layers(decoder, config.at("moe_layer_freq"));
  if (config.has("mlp_layer_types")) routed = decoder.marked_layers("mlp_layer_types", "sparse", "dense");
  std::vector<bool> indexed(decoder.layer_count());
  if (sparse.has("sparse_attention_freq")) indexed = nonzero_layers(decoder, sparse.at("sparse_attention_freq"));
  if (config.has("layer_types")) {
    indexed = decoder.marked_layers("layer_types", indexed_layer_type(config, {"minimax_m3_sparse"}), "full_attention");
  }
  if (routed != indexed || !std::is_sorted(routed.begin(), routed.end())) {
    throw config.json().error(
        "has other layers than llama.cpp, which needs dense ones with full attention, then ones with experts and "
        "sparse attention");
  }
  return std::ranges::count(routed, false);
}

// Writes the keys of the indexer, which picks blocks of tokens for each key-value head, and returns its heads' width.
uint64_t declare_block_indexer(const DecoderBuilder& decoder, const Config& sparse) {
  const auto setting = [&](std::string_view published, std::string_view saved) {
    return sparse.has(published) ? sparse.at(published) : decoder.config().at(saved);
  };
  sparse.require_flag("use_sparse_attention", true);
  sparse.require_text("sparse_score_type", {"max"});
  sparse.require_number("sparse_init_block", 0);
  const Json heads = setting("sparse_num_index_heads", "index_n_heads");
  if (as_count(heads) != decoder.sizes.kv_heads) throw heads.error("should equal num_key_value_heads");
  const uint32_t width = as_count(setting("sparse_index_dim", "index_head_dim"));
  const uint32_t blocks = as_count(setting("sparse_topk_blocks", "index_topk_blocks"));
  const uint32_t block_size = as_count(setting("sparse_block_size", "index_block_size"));
  decoder.set("attention.indexer.head_count", as_count(heads));
  decoder.set("attention.indexer.key_length", width);
  decoder.set("attention.indexer.top_k", blocks);
  decoder.set("attention.indexer.block_size", block_size);
  decoder.set("attention.indexer.local_blocks", setting("sparse_local_block", "index_local_blocks").as<uint32_t>());
  decoder.notice(
      "runtime-differs",
      fmt::format("llama.cpp runs this model's sparse attention only with flash attention, and not with a "
                  "cache that several sequences share; otherwise it matches the source model only up to {} tokens",
                  uint64_t{blocks} * block_size));
  return width;
}

void add_block_indexer(const LayerBuilder& layer, uint64_t width) {
  const std::string module = layer.under("self_attn.indexer").empty() ? "self_attn.index_" : "self_attn.indexer.";
  for (const char part : {'q', 'k'}) {
    const Shape shape = {part == 'q' ? layer.sizes.kv_heads * width : width, layer.sizes.hidden};
    // In F32, as llama.cpp's tools keep it: a small error here picks other blocks.
    layer.add(fmt::format("indexer.{}_proj.weight", part), layer.take(module + part + "_proj.weight", shape),
              TensorType::F32);
    layer.add_norm(fmt::format("indexer.{}_norm", part), module + part + "_norm", {width});
  }
}

}  // namespace

void minimax_m3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 200064, "hidden_size": 6144, "intermediate_size": 3072, "dense_intermediate_size": 12288,
    "shared_intermediate_size": 3072, "num_hidden_layers": 60, "num_attention_heads": 64, "num_key_value_heads": 4,
    "head_dim": 128, "max_position_embeddings": 524288, "rms_norm_eps": 1e-6, "rope_theta": 5000000,
    "num_local_experts": 128, "num_experts_per_tok": 4, "routed_scaling_factor": 2, "norm_topk_prob": true,
    "index_n_heads": 4, "index_head_dim": 128, "index_block_size": 128, "index_topk_blocks": 16,
    "index_local_blocks": 1})";
  const DecoderBuilder decoder(source, model, "minimax-m3",
                               {.defaults = kDefaults, .activation = Activation::unchecked, .norm_offset = 1});
  const Config& config = decoder.config();
  // transformers saves "silu" for what was published as "swigluoai".
  config.require_text("hidden_act", {"swigluoai", "silu"});
  config.require_number("swiglu_alpha", 1.702);
  config.require_number("swiglu_limit", 7);
  config.require_text("scoring_func", {"sigmoid"});
  config.require_text("qk_norm_type", {"per_head"});
  for (const std::string_view key : {"use_qk_norm", "use_gemma_norm", "use_routing_bias"})
    config.require_flag(key, true);
  config.require_flag("attention_output_gate", false);

  const Config sparse(config.find("sparse_attention_config").value_or(Json()));
  const uint32_t dense_layers = minimax_dense_layers(decoder, sparse);
  const uint64_t indexer_width = declare_block_indexer(decoder, sparse);
  const uint32_t dense_width = config.count("dense_intermediate_size");
  const uint64_t shared_width = config.count("shared_intermediate_size");
  const Experts experts = declare_experts(decoder, "intermediate_size");
  if (shared_width % experts.width != 0) {
    throw config.unsupported("shared_intermediate_size", "needs a multiple of intermediate_size");
  }
  declare_routing(decoder, experts, Gating::sigmoid);
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set("feed_forward_length", dense_width);
  decoder.set_count("expert_shared_count", shared_width / experts.width);

  Rope rope = read_rope(decoder);
  // transformers saves rotary_dim beside its rope_parameters, but does not read it.
  if (!config.has("rope_parameters")) rope = with_rotary_dim(decoder, rope);
  if (static_cast<uint64_t>(rope.fraction * static_cast<double>(decoder.sizes.head)) > indexer_width) {
    throw config.json().error("has an indexer whose heads are narrower than the rotary dimensions");
  }
  add_rope(decoder, rope, {.partial = true});
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    if (layer.index < dense_layers) {
      add_feed_forward(layer, {.width = dense_width, .may_be_fused = true});
      continue;
    }
    add_block_indexer(layer, indexer_width);
    const std::string block(sparse_block(layer));
    const std::string bias = block + (block == "mlp" ? ".gate" : "") + ".e_score_correction_bias";
    add_experts(layer, experts, {.module = block, .names = kNumberedProjections});
    layer.copy("exp_probs_b.bias", bias, {experts.count});
    add_feed_forward(
        layer, {.module = block + ".shared_experts", .width = shared_width, .suffix = "_shexp", .may_be_fused = true});
  }
  drop_prediction_layers(decoder);
}

ConvertTower minimax_m3_tower;

const Registration kMiniMaxM3 = {
    Family{.name = "MiniMax M3",
           .kind = FamilyKind::moe,
           .classes = {"MiniMaxM3SparseForConditionalGeneration", "MiniMaxM3VLForCausalLM",
                       "MiniMaxM3SparseForCausalLM", "MiniMaxM3ForCausalLM"},
           .model_types = {"minimax_m3_vl", "minimax_m3_vl_text", "minimax_m3"},
           .architectures = {"minimax-m3"},
           .convert = minimax_m3,
           .uncompared = {"MiniMaxM3SparseForCausalLM", "MiniMaxM3ForCausalLM"}},
    Architecture{.name = "minimax-m3",
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"},
                             .layer_rules = {{.given = "ffn_gate_inp", .one_of = {"indexer.q_proj"}},
                                             {.given = "ffn_gate_inp", .one_of = {"indexer.k_proj"}}}},
                 .towers = {.vision = minimax_m3_tower, .vision_modules = {"patch_merge_mlp"}},
                 .tokenizer = {.rules_names = {{.usual = "gpt-4o", .own = "minimax-m2"}}}},
};

}  // namespace togguf::families
