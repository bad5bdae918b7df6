#pragma once

#include <cstddef>
#include <span>

// Every target with FMA gives the same bits.
namespace togguf::simd {

inline constexpr size_t kPanelColumns = 64;
// The product is fastest for a multiple of this many lines.
inline constexpr size_t kProductLines = 6;

struct LowRankProduct {
  const float* line_factors;  // [lines, rank]
  // [columns / kPanelColumns, rank, kPanelColumns]. The last panel is whole, however few of its columns count.
  const float* panels;
  size_t rank;
  size_t columns;
  float scale;
};

// lines[i][j] += scale * (the sum over k, in order, of line i's factor k times column j's).
void add_low_rank(const LowRankProduct& product, std::span<float* const> lines);

// The same, where the lines' values are still BF16, at `stored`. The product hides the wait for those.
void add_low_rank_to_bf16(const LowRankProduct& product, std::span<const std::byte* const> stored,
                          std::span<float* const> lines);

float euclidean_norm(std::span<const float> values);

// values[i] *= factor
void scale_all(std::span<float> values, float factor);

}  // namespace togguf::simd
