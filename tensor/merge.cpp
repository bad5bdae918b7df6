#include "tensor/merge.h"

#include <algorithm>

namespace togguf {

uint64_t least_job_weights(const SourceTensor& source) {
  constexpr uint64_t kRowsPerRank = 16;
  constexpr uint64_t kMostForOneMatrix = 16 << 20;
  const auto* merged = std::get_if<MergedEncoding>(&source.encoding);
  if (merged == nullptr) return 0;
  const Merge& merge = *merged->merge;
  uint64_t weights = std::min(kRowsPerRank * merge.rank * merge.columns, kMostForOneMatrix);
  if (merge.row_factors.is_interleaved(merge.rank))
    weights = std::max(weights, merge.rows * merge.row_factors.line_stride);
  if (merge.column_factors.is_interleaved(merge.rank)) {
    weights = std::max(weights, merge.columns * merge.column_factors.line_stride);
  }
  return std::max(weights, least_job_weights(*merge.base));
}

}  // namespace togguf
