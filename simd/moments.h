#pragma once

#include <cstddef>
#include <span>

// Sums of x x^T over many vectors x. No sum's order depends on the vector width.
//
// A sum's lower triangle is stored as square tiles, each row by row: first those of the leftmost kMomentTile columns,
// from the diagonal down, then those of the next. Each such *stripe* can go to a thread of its own.
namespace togguf::simd {

inline constexpr size_t kMomentTile = 32;
// The vectors of a pack. One stripe's share of it takes half of the smallest first cache.
inline constexpr size_t kPackVectors = 128;

constexpr size_t stripe_count(size_t columns) { return (columns + kMomentTile - 1) / kMomentTile; }

// These two count floats.
constexpr size_t moments_size(size_t columns) {
  return stripe_count(columns) * (stripe_count(columns) + 1) / 2 * kMomentTile * kMomentTile;
}
constexpr size_t pack_size(size_t columns) { return stripe_count(columns) * kMomentTile * kPackVectors; }

// Where a sum holds (row, column), for column <= row.
constexpr size_t moment_index(size_t columns, size_t row, size_t column) {
  const size_t stripe = column / kMomentTile;
  const size_t tiles_before = stripe * (2 * stripe_count(columns) - stripe + 1) / 2;
  return (tiles_before * kMomentTile + row - stripe * kMomentTile) * kMomentTile + column % kMomentTile;
}

// Lays out the elements [first, first + columns) of at most kPackVectors vectors for add_outer_products().
void pack_vectors(std::span<const float* const> vectors, size_t first, size_t columns, float* pack);

// Adds x x^T for each of the pack's `count` vectors to one stripe of `sums`.
void add_outer_products(const float* pack, size_t count, size_t columns, size_t stripe, float* sums);

// Adds the square of each vector's element i to sums[i]. Returns whether every sum is still a finite float.
[[nodiscard]] bool add_squares(std::span<const float* const> vectors, std::span<double> sums);

void add_floats(std::span<const float> addends, float* sums);

// Writes H_ij / sqrt(H_ii H_jj) in F16 for the strict lower triangle, row by row. It is 0 where a diagonal is 0.
void write_correlations(const float* sums, size_t columns, std::byte* out);

}  // namespace togguf::simd
