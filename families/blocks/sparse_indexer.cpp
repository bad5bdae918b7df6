#include "families/blocks/sparse_indexer.h"

#include <algorithm>
#include <bit>

namespace togguf::families {
namespace {

// A letter for each layer: F for full and S for shared.
std::vector<bool> lettered_layers(const DecoderBuilder& decoder, const Json& pattern) {
  const auto letters = pattern.as<std::string_view>();
  if (letters.size() != decoder.layer_count() || letters.find_first_not_of("FS") != std::string_view::npos) {
    throw pattern.error(fmt::format("should have an F or an S for each of the {} layers", decoder.layer_count()));
  }
  std::vector<bool> marks;
  for (const char letter : letters) marks.push_back(letter == 'F');
  return marks;
}

}  // namespace

IndexerSizes declare_indexer(const DecoderBuilder& decoder, const Config& settings) {
  const IndexerSizes sizes = {.heads = settings.count({"index_n_heads", "index_num_heads"}),
                              .head = settings.count("index_head_dim")};
  decoder.set_count("attention.indexer.head_count", sizes.heads);
  decoder.set_count("attention.indexer.key_length", sizes.head);
  decoder.set_count("attention.indexer.top_k", settings.count("index_topk"));
  return sizes;
}

void require_hadamard_width(const DecoderBuilder& decoder) {
  const uint32_t width = decoder.config().count("index_head_dim");
  if (width < 64 || !std::has_single_bit(width)) {
    throw decoder.config().unsupported("index_head_dim", "needs a power of two from 64 on");
  }
}

std::vector<bool> indexing_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (config.has("indexer_types")) return decoder.marked_layers("indexer_types", "full", "shared");
  if (const auto pattern = config.find("index_topk_pattern")) {
    return pattern->is_array() ? decoder.marked_layers("index_topk_pattern", "full", "shared")
                               : lettered_layers(decoder, *pattern);
  }
  const int64_t period = std::max(config.get<int32_t>("index_topk_freq", 1), 1);
  const int64_t offset = config.get<int32_t>("index_skip_topk_offset", 2);
  std::vector<bool> marks(decoder.layer_count());
  for (uint32_t i = 0; i < marks.size(); ++i) marks[i] = std::max<int64_t>(i - offset + 1, 0) % period == 0;
  return marks;
}

SparseIndexer::SparseIndexer(const DecoderBuilder& decoder)
    : sizes_(declare_indexer(decoder)), query_rank_(decoder.config().count({"q_lora_rank", "hidden_size"})) {
  if (sizes_.head <= decoder.config().get<uint32_t>("qk_rope_head_dim")) {
    throw decoder.config().unsupported("index_head_dim", "needs it to be more than qk_rope_head_dim");
  }
}

SparseIndexer::SparseIndexer(const DecoderBuilder& decoder, const Config& settings)
    : sizes_(declare_indexer(decoder, settings)), query_rank_(decoder.config().count("q_lora_rank")) {}

SparseIndexer::SparseIndexer(const DecoderBuilder& decoder, std::vector<bool> indexing) : SparseIndexer(decoder) {
  if (!indexing.front()) throw decoder.config().json().error("gives the first layer no indexer, but none precedes it");
  indexing_ = std::move(indexing);
  decoder.set("attention.indexer.types", indexing_);
}

void SparseIndexer::add_to(const LayerBuilder& layer) const {
  const ModuleBuilder source = layer.part("self_attn.indexer");
  // Sharing was added to models that had been trained with an indexer in every layer.
  if (!is_in(layer)) return source.drop_all();
  source.copy_weight("indexer.attn_q_b", "wq_b", {sizes_.heads * sizes_.head, query_rank_});
  source.copy_weight("indexer.attn_k", "wk", {sizes_.head, layer.sizes.hidden});
  source.copy_weight_and_bias("indexer.k_norm", "k_norm", {sizes_.head});
  source.copy_weight("indexer.proj", "weights_proj", {sizes_.heads, layer.sizes.hidden});
}

}  // namespace togguf::families
