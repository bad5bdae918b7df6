#pragma once

#include <cstddef>

// Conversions between float32 and the narrower formats. No pointer needs any alignment, and every target gives
// the same bits.
namespace togguf::simd {

void widen_bf16(const std::byte* in, size_t count, float* out);
void widen_f16(const std::byte* in, size_t count, float* out);

// Both round to nearest, ties to even, and keep infinities and NaNs.
void narrow_to_bf16(const float* in, size_t count, std::byte* out);
void narrow_to_f16(const float* in, size_t count, std::byte* out);

// The largest absolute value, or NaN if there is one.
float largest_magnitude(const float* values, size_t count);

}  // namespace togguf::simd
