#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/os/file.h"

// The two forms in which llama-imatrix saves its sums.
namespace togguf::quant {

// Where an entry's second moments are, as moments_layout.h describes them.
struct StoredCorrelations {
  uint64_t count = 0;  // for one matrix
  uint64_t pooled_offset = 0;
  uint64_t matrices = 0;  // that have their own, if any do
  uint64_t own_offset = 0;
};

// For one tensor, the sum of each input's squares, matrix after matrix.
struct ImatrixEntry {
  std::string name;
  uint64_t offset = 0;  // of `size` floats in the file
  uint64_t size = 0;
  // Of the inputs summed: one for each expert, but one for all in the legacy form and for latent attention's heads.
  std::vector<float> counts;
  std::optional<StoredCorrelations> correlations;
  std::optional<size_t> same_input;  // the entry that holds this one's correlations, which may be itself

  float count_of(uint64_t matrix) const { return counts.at(counts.size() == 1 ? 0 : matrix); }
};

struct ImatrixIndex {
  std::vector<ImatrixEntry> entries;
  std::string dataset;
  uint32_t chunks = 0;
  bool legacy = false;
  uint32_t span = 0;  // of the correlations, if there are any
};

// Tells the forms apart by the magic. Every entry lies within the file; the sums are not read.
ImatrixIndex read_imatrix_index(const io::File& file);
ImatrixIndex read_legacy_imatrix_index(const io::File& file);

}  // namespace togguf::quant
