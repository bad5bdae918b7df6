#include "quant/kernels/search/faint_outliers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>

namespace togguf::quant {
namespace {

constexpr size_t kGroup = 32;
constexpr size_t kLargestBlock = 256;
// Two bytes of a float without its sign order as its magnitude does, and these loops vectorize. 128 is a factor of 2.
using Magnitudes = std::array<int16_t, kGroup>;
constexpr int16_t kOctave = 128;
constexpr int16_t kFaint = 10 * kOctave;    // below the group's greatest importance
constexpr int16_t kOutlying = 2 * kOctave;  // above all but the outliers
constexpr int kMostOutliers = 3;

Magnitudes magnitudes_of(const float* values, size_t first) {
  Magnitudes result;
  for (size_t i = 0; i < kGroup; ++i) result[i] = std::bit_cast<int32_t>(values[first + i]) >> 16 & 0x7FFF;
  return result;
}

Magnitudes magnitudes_of(const std::byte* bf16, size_t first) {
  Magnitudes result;
  std::memcpy(result.data(), bf16 + 2 * first, sizeof result);
  for (int16_t& magnitude : result) magnitude &= 0x7FFF;
  return result;
}

float weight_at(const float* values, size_t index) { return values[index]; }

float weight_at(const std::byte* bf16, size_t index) {
  uint16_t bits = 0;
  std::memcpy(&bits, bf16 + 2 * index, sizeof bits);
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

// How many lie within `distance` of the greatest, and from where on.
struct Top {
  int16_t floor;
  int16_t count;
};

Top top_of(const Magnitudes& magnitudes, int16_t distance) {
  int16_t greatest = 0;
  for (const int16_t magnitude : magnitudes) greatest = magnitude > greatest ? magnitude : greatest;
  Top top{static_cast<int16_t>(greatest - distance), 0};
  for (const int16_t magnitude : magnitudes) top.count += magnitude >= top.floor ? 1 : 0;
  return top;
}

bool has_faint_column(const float* importance, size_t first) {
  return top_of(magnitudes_of(importance, first), kFaint).count < static_cast<int>(kGroup);
}

// Returns whether there were any.
bool cut_faint_outliers(float* weights, const float* importance) {
  const Magnitudes sizes = magnitudes_of(weights, 0);
  const Magnitudes shares = magnitudes_of(importance, 0);
  const Top outliers = top_of(sizes, kOutlying);
  if (outliers.count > kMostOutliers) return false;
  const int16_t faint_below = top_of(shares, kFaint).floor;
  const auto is_cut = [&](size_t i) { return sizes[i] >= outliers.floor && shares[i] < faint_below; };
  float limit = 0;
  for (size_t i = 0; i < kGroup; ++i) limit = is_cut(i) ? limit : std::max(limit, std::abs(weights[i]));
  bool any = false;
  for (size_t i = 0; i < kGroup; ++i) {
    any = any || std::abs(weights[i]) > limit;
    weights[i] = std::clamp(weights[i], -limit, limit);
  }
  return any;
}

// Calibration may just not have met a column, so none counts for nothing.
double block_error(const Codec& codec, const std::byte* block, std::span<const float> weights,
                   const float* importance) {
  constexpr double kLeastShare = 1e-6;
  std::array<float, kLargestBlock> restored;
  codec.dequantize(block, weights.size(), restored.data());
  const double least = kLeastShare * *std::max_element(importance, importance + weights.size());
  double total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double error = weights[i] - restored[i];
    total += std::max<double>(importance[i], least) * error * error;
  }
  return total;
}

void retry_block(const Codec& codec, std::span<const float> weights, const float* importance, std::byte* block) {
  std::array<float, kLargestBlock> cut;
  std::ranges::copy(weights, cut.begin());
  bool any = false;
  for (size_t i = 0; i < weights.size(); i += kGroup) any = cut_faint_outliers(&cut[i], importance + i) || any;
  if (!any) return;
  std::array<std::byte, kLargestBlock> other;
  codec.quantize({cut.data(), 1, weights.size(), importance}, other.data());
  // To give up a weight, the gain must be clear.
  if (2 * block_error(codec, other.data(), weights, importance) < block_error(codec, block, weights, importance)) {
    std::memcpy(block, other.data(), byte_size(codec.type, weights.size()));
  }
}

bool searches_with_importance(TensorType type) {
  using enum TensorType;
  constexpr TensorType kTypes[] = {Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL, IQ4_XS};
  return std::ranges::count(kTypes, type) > 0;
}

template <class Weight>
void retry_rows(const Codec& codec, const RowsOf<Weight>& rows, std::byte* out) {
  if (rows.importance == nullptr || !searches_with_importance(codec.type)) return;
  const size_t block_weights = layout_of(codec.type).block_weights;
  for (size_t column = 0; column < rows.length; column += kGroup) {
    if (!has_faint_column(rows.importance, column)) continue;
    const size_t block_column = column - column % block_weights;
    for (size_t row = 0; row < rows.count; ++row) {
      if (top_of(magnitudes_of(rows.weights, row * rows.length + column), kOutlying).count > kMostOutliers) continue;
      const size_t first = row * rows.length + block_column;
      std::array<float, kLargestBlock> weights;
      for (size_t i = 0; i < block_weights; ++i) weights[i] = weight_at(rows.weights, first + i);
      retry_block(codec, {weights.data(), block_weights}, rows.importance + block_column,
                  out + byte_size(codec.type, first));
    }
  }
}

}  // namespace

void retry_faint_outliers(const Codec& codec, const Rows& rows, std::byte* out) { retry_rows(codec, rows, out); }
void retry_faint_outliers(const Codec& codec, const Bf16Rows& rows, std::byte* out) { retry_rows(codec, rows, out); }

}  // namespace togguf::quant
