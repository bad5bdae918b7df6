#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

// What a statistics file holds beyond llama-imatrix's GGUF. H is the sum of x x^T over a tensor's inputs x, and its
// diagonal is NAME.in_sum2. A correlation is H_ij / sqrt(H_ii H_jj), or 0 where a diagonal is 0.
namespace togguf::quant {

inline constexpr std::string_view kStatisticsVersionKey = "togguf.statistics.version";  // u32
inline constexpr uint32_t kStatisticsVersion = 1;

// A row is cut into spans of this many columns, the last one shorter. Only pairs within a span are kept.
inline constexpr std::string_view kSpanKey = "togguf.statistics.span";  // u32
inline constexpr uint32_t kDefaultSpan = 4096;
inline constexpr uint32_t kSpanMultiple = 256;
inline constexpr uint32_t kWidestSpan = 16384;

// Strings "NAME=OTHER": NAME reads the same input as OTHER, and has no correlations of its own.
inline constexpr std::string_view kSharedInputsKey = "togguf.statistics.shared_inputs";

// F16, ne = [correlation_count()], for all of a tensor's matrices pooled: each span's strict lower triangle, row by
// row, span after span.
inline constexpr std::string_view kCorrelationsSuffix = ".correlations";
// Optional. F16, ne = [correlation_count(), matrices]: the same for each matrix alone.
inline constexpr std::string_view kExpertCorrelationsSuffix = ".expert_correlations";

// Of a strict lower triangle with this many rows. It is also where row `rows` starts in a larger one.
constexpr uint64_t triangle_size(uint64_t rows) { return rows * (rows - 1) / 2; }

// Of the span that starts at column `first`.
constexpr uint64_t span_width(uint64_t columns, uint64_t span, uint64_t first) {
  return std::min(span, columns - first);
}

// For a row of this many columns. It is also where the span that starts at that column begins.
constexpr uint64_t correlation_count(uint64_t columns, uint64_t span) {
  return columns / span * triangle_size(span) + triangle_size(columns % span);
}

}  // namespace togguf::quant
