#include <algorithm>

#include "families/models/deepseek/deepseek_chat.h"
#include "families/models/deepseek/deepseek_v4_blocks.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// A layer attends to the best groups of 4 tokens, which overlap, or to all groups of 128. llama.cpp has no others.
constexpr uint32_t kIndexedGroup = 4;
constexpr uint32_t kWideGroup = 128;

std::vector<uint32_t> deepseek_v4_ratios(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const Config rates(config.find("compress_rates").value_or(Json()));
  rates.require_number("compressed_sparse_attention", kIndexedGroup);
  rates.require_number("heavily_compressed_attention", kWideGroup);
  config.require_number("compress_rate_csa", kIndexedGroup);
  config.require_number("compress_rate_hca", kWideGroup);

  std::vector<uint32_t> ratios;
  if (config.has("layer_types")) {
    for (const Json& item : decoder.per_layer("layer_types")) {
      const auto type = item.as<std::string_view>();
      ratios.push_back(type == "compressed_sparse_attention"    ? kIndexedGroup
                       : type == "heavily_compressed_attention" ? kWideGroup
                                                                : 0);
      if (ratios.back() == 0 && type != "sliding_attention") throw item.error("is no kind of layer of DeepSeek V4");
    }
    return ratios;
  }
  if (config.has("compress_ratios")) return stated_compress_ratios(decoder, {0, kIndexedGroup, kWideGroup});
  for (uint32_t i = 0; i < decoder.layer_count(); ++i)
    ratios.push_back(i > 1 && i % 2 == 1 ? kIndexedGroup : kWideGroup);
  return ratios;
}

uint32_t deepseek_v4_hash_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (!config.has("mlp_layer_types")) return std::min(config.get<uint32_t>("num_hash_layers"), decoder.layer_count());
  const std::vector<bool> learned = decoder.marked_layers("mlp_layer_types", "moe", "hash_moe");
  if (!std::is_sorted(learned.begin(), learned.end())) {
    throw config.unsupported("mlp_layer_types", "routes by token only in the first layers");
  }
  return std::ranges::count(learned, false);
}

// Blends each group of tokens into one row of `width`, by a gate and a bias for each place in the group.
void add_compressor(const ModuleBuilder& source, const std::string& name, uint64_t ratio, uint64_t width,
                    uint64_t hidden) {
  const uint64_t rows = ratio == kIndexedGroup ? 2 * width : width;
  source.copy_weight(name + "_kv", source.spelling({"wkv", "kv_proj"}), {rows, hidden});
  source.copy_weight(name + "_gate", source.spelling({"wgate", "gate_proj"}), {rows, hidden});
  source.copy(name + "_ape.weight", source.spelling({"ape", "position_bias"}), {ratio, rows});
  source.copy_weight(name + "_norm", source.spelling({"norm", "kv_norm"}), {width});
}

}  // namespace

void deepseek_v4(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 129280, "head_dim": 512, "max_position_embeddings": 1048576, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "compress_rope_theta": 160000, "sliding_window": 128, "q_lora_rank": 1024, "o_groups": 8,
    "o_lora_rank": 1024, "index_n_heads": 64, "index_head_dim": 128, "index_topk": 512, "n_routed_experts": 256,
    "num_experts_per_tok": 6, "moe_intermediate_size": 2048, "num_hash_layers": 3, "routed_scaling_factor": 1.5,
    "swiglu_limit": 10, "hc_mult": 4, "hc_sinkhorn_iters": 20, "hc_eps": 1e-6})";
  const DecoderBuilder decoder(source, model, "deepseek4", {.defaults = kDefaults});
  const Sizes& sizes = decoder.sizes;
  const std::vector<uint32_t> ratios = deepseek_v4_ratios(decoder);
  const DeepSeekV4Blocks blocks(decoder, ratios, deepseek_v4_hash_layers(decoder));
  require_hadamard_width(decoder);
  // llama.cpp tells the indexer's cache from the others by its width.
  if (blocks.index_width() == sizes.head)
    throw decoder.config().unsupported("index_head_dim", "needs it to differ from head_dim");
  blocks.streams().add_head(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    blocks.add_to(layer);
    const ModuleBuilder attention = deepseek_v4_attention(layer);
    const uint32_t ratio = ratios[layer.index];
    if (ratio != 0) add_compressor(attention.part("compressor"), "attn_compressor", ratio, sizes.head, sizes.hidden);
    if (ratio != kIndexedGroup) continue;
    // DeepSeek's indexer holds a compressor, and transformers' compressor holds the indexer.
    const ModuleBuilder indexer = attention.part(attention.spelling({"indexer", "compressor.indexer"}));
    blocks.add_indexer_queries(indexer, sizes.hidden);
    add_compressor(indexer.part(indexer.under("compressor").empty() ? "" : "compressor"), "indexer_compressor", ratio,
                   blocks.index_width(), sizes.hidden);
  }
}

ConvertTower deepseek_v4_tower;

const Registration kDeepSeekV4 = {
    Family{.name = "DeepSeek V4",
           .kind = FamilyKind::moe,
           .classes = {"DeepseekV4ForCausalLM"},
           .model_types = {"deepseek_v4"},
           .architectures = {"deepseek4"},
           .convert = deepseek_v4},
    Architecture{.name = "deepseek4",
                 .tensors = {.model = {"output_norm", "output", "output_hc_fn"},
                             .layer = deepseek_v4_layer_tensors(),
                             .usual_blocks = false},
                 .towers = {.vision = deepseek_v4_tower, .vision_modules = deepseek_v4_tower_modules()},
                 .tokenizer = deepseek_chat_quirks(),
                 .pruning = {.leading_counts = {"hash_layer_count"}}},
};

}  // namespace togguf::families
