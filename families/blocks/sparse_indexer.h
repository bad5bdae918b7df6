#pragma once

#include <vector>

#include "families/blocks/decoder.h"

namespace togguf::families {

struct IndexerSizes {
  uint64_t heads;
  uint64_t head;
};

// Writes the keys that every kind of indexer has.
IndexerSizes declare_indexer(const DecoderBuilder& decoder, const Config& settings);
inline IndexerSizes declare_indexer(const DecoderBuilder& decoder) {
  return declare_indexer(decoder, decoder.config());
}

// For architectures whose indexer llama.cpp turns by a Hadamard matrix, which it has only from 64 rows on.
void require_hadamard_width(const DecoderBuilder& decoder);

// Which layers have an indexer of their own, by indexer_types or the rules that GLM-5 has in its place. The others
// attend to the tokens that the last such layer chose.
std::vector<bool> indexing_layers(const DecoderBuilder& decoder);

// DeepSeek V3.2's lightning indexer, which chooses the tokens that latent attention looks at.
class SparseIndexer {
 public:
  // Writes the keys. Every layer has an indexer.
  explicit SparseIndexer(const DecoderBuilder& decoder);
  // The same for an indexer that turns nothing, with its sizes in an object of their own.
  SparseIndexer(const DecoderBuilder& decoder, const Config& settings);
  // Only the marked layers have, and the prediction layers.
  SparseIndexer(const DecoderBuilder& decoder, std::vector<bool> indexing);

  bool is_in(const LayerBuilder& layer) const { return layer.index >= indexing_.size() || indexing_[layer.index]; }
  void add_to(const LayerBuilder& layer) const;

 private:
  IndexerSizes sizes_;
  uint64_t query_rank_;  // the hidden state's width where the query is projected in one step
  std::vector<bool> indexing_;
};

}  // namespace togguf::families
