#pragma once

#include <cstddef>

// The matrix products of error feedback. Each sum runs in the order of its index, so every CPU with FMA gives the same
// bits.
namespace togguf::quant {

// Feedback takes columns a unit at a time. No type's group of weights under one scale is wider.
inline constexpr size_t kUnit = 32;

struct alignas(64) Line {
  float values[kUnit];

  float& operator[](size_t index) { return values[index]; }
  float operator[](size_t index) const { return values[index]; }
};

// out[i] += left[i][k] * right[k], for i up to `count`, a multiple of kUnit, and k up to kUnit.
void add_product(const Line* left, const Line* right, size_t count, Line* out);

// out[i] += left[k][i] * right[k], for i up to kUnit and k up to `depth`.
void add_transposed_product(const Line* left, const Line* right, size_t depth, Line* out);

}  // namespace togguf::quant
