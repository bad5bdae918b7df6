#include <algorithm>

#include "families/models/deepseek/deepseek_v4_blocks.h"
#include "families/models/deepseek/engram.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Writes a list of the layers that make something for the next ones to reuse. Each layer that compresses must follow
// one of them that has its ratio.
std::vector<uint32_t> declare_source_layers(const DecoderBuilder& decoder, std::string_view key,
                                            std::string_view config_key, const std::vector<uint32_t>& ratios) {
  const Json stated = decoder.config().at(config_key);
  auto sources = stated.as<std::vector<uint32_t>>();
  if (sources.empty() ||
      std::ranges::any_of(sources, [&](uint32_t i) { return i >= ratios.size() || ratios[i] == 0; })) {
    throw stated.error("should name layers that have a ratio in compress_ratios");
  }
  uint32_t reused = 0;
  for (uint32_t i = 0; i < ratios.size(); ++i) {
    if (std::ranges::count(sources, i) > 0) reused = ratios[i];
    if (ratios[i] != 0 && ratios[i] != reused)
      throw stated.error(fmt::format("gives layer {} no source of its ratio", i));
  }
  decoder.set(key, sources);
  return sources;
}

// One indexer picks the blocks of tokens among which the later ones choose.
void declare_candidates(const DecoderBuilder& decoder, const std::vector<uint32_t>& indexing) {
  const Config& config = decoder.config();
  const auto layer = config.get<int32_t>("candidate_source_layer_id", -1);
  if (layer < 0) return;
  if (std::ranges::count(indexing, static_cast<uint32_t>(layer)) == 0) {
    throw config.at("candidate_source_layer_id").error("is not among index_source_layer_ids");
  }
  decoder.set("attention.indexer.candidate_source_layer", layer);
  decoder.set("attention.indexer.candidate_top_k_blocks", config.count("candidate_topk_blocks"));
  decoder.set("attention.indexer.candidate_block_size", config.count("candidate_block_size"));
}

}  // namespace

// A few layers compress the past or choose from it, and the others reuse that. Some look up the last few tokens.
void deepseek_v41(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder(source, model, "deepseek41");
  const Sizes& sizes = decoder.sizes;
  decoder.config().require_number("num_hash_layers", 0);
  const std::vector<uint32_t> ratios = stated_compress_ratios(decoder, {0, 1, 2});
  const DeepSeekV4Blocks blocks(decoder, ratios, /*hash_layers=*/0);
  const auto compressing = declare_source_layers(decoder, "attention.kv_source_layers", "kv_source_layer_ids", ratios);
  const auto indexing =
      declare_source_layers(decoder, "attention.indexer.source_layers", "index_source_layer_ids", ratios);
  declare_candidates(decoder, indexing);
  add_engram(decoder, blocks.streams().streams());

  for (const LayerBuilder& layer : decoder.layers()) {
    blocks.add_to(layer);
    const ModuleBuilder attention = deepseek_v4_attention(layer);
    const bool indexes = std::ranges::count(indexing, layer.index) > 0;
    if (indexes) blocks.add_indexer_queries(attention.part("indexer"), sizes.hidden);
    if (std::ranges::count(compressing, layer.index) == 0) continue;
    if (!indexes)
      throw decoder.config().unsupported("index_source_layer_ids", "needs all of kv_source_layer_ids in it");
    attention.copy_weight("attn_compressor_kv", "compressor.wkv", {sizes.head, sizes.hidden});
    if (ratios[layer.index] > 1)
      attention.copy_weight("attn_compressor_gate", "compressor.wgate", {sizes.head, sizes.hidden});
    attention.copy_weight("attn_compressor_norm", "compressor.norm", {sizes.head});
    attention.copy_weight("indexer.attn_k", "indexer.wk", {blocks.index_width(), sizes.head});
    attention.copy_weight("indexer.k_norm", "indexer.k_norm", {blocks.index_width()});
  }
}

ConvertTower deepseek_v41_tower;

const Registration kDeepSeekV41 = {
    Family{.name = "DeepSeek V4.1",
           .kind = FamilyKind::moe,
           .classes = {"DeepseekV41ForCausalLM"},
           .model_types = {"deepseek_v41"},
           .architectures = {"deepseek41"},
           .convert = deepseek_v41,
           .uncompared = {"DeepseekV41ForCausalLM"}},
    Architecture{
        .name = "deepseek41",
        .tensors = {.model = {"output_norm", "output"}, .layer = deepseek_v4_layer_tensors(), .usual_blocks = false},
        .towers = {.vision = deepseek_v41_tower, .vision_modules = deepseek_v4_tower_modules()},
        .tokenizer = {.chats_by_code = true},
        .pruning = {.periodic = true}},
};

}  // namespace togguf::families
