#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "tensor/source_tensor.h"

namespace togguf {

// Numbers that belong to the rows of a matrix, or to its columns. Either is a line.
struct LineFactors {
  std::shared_ptr<const SourceTensor> source;
  uint64_t offset = 0;
  uint64_t line_stride = 0;
  uint64_t rank_stride = 0;  // between the numbers of one line
  // Each line's place in `source`, where the files hold the rows in another order than the adapter. Else empty.
  std::vector<uint32_t> order = {};

  // PEFT's lora_B of stacked experts alternates between them, so one expert's numbers are spread over all of it.
  bool is_interleaved(uint64_t rank) const { return rank_stride > 1 && line_stride == rank * rank_stride; }
};

// DoRA: after the product is added, each line is brought to a length of its own.
struct Magnitudes {
  LineFactors lengths;
  bool of_rows = true;
  // The lines' lengths before that. Empty if each job can measure its own.
  std::vector<float> norms;
};

// A row-major matrix of `base`, plus scale * row_factors * transpose(column_factors).
struct Merge {
  std::shared_ptr<const SourceTensor> base;
  uint64_t base_offset = 0;
  uint64_t rows = 0;
  uint64_t columns = 0;
  uint64_t rank = 0;
  float scale = 1;
  LineFactors row_factors;
  LineFactors column_factors;
  std::optional<Magnitudes> magnitudes;
};

// A job reads a whole factor however few rows it has. With this many weights, that is a small share of its work.
uint64_t least_job_weights(const SourceTensor& source);

// What lies under all of a source's merges.
inline const SourceTensor& unmerged(const SourceTensor& source) {
  const auto* merged = std::get_if<MergedEncoding>(&source.encoding);
  return merged == nullptr ? source : unmerged(*merged->merge->base);
}

}  // namespace togguf
