#pragma once

#include <cstddef>
#include <cstdint>

// Decodes and repacks the codes of quantized checkpoints. No pointer needs more than its type's alignment.
namespace togguf::simd {

// Spreads `count` bytes of 2-bit or 4-bit codes, lowest bits first, to one code a byte.
void unpack_codes(uint32_t bits, const std::byte* packed, size_t count, std::byte* codes);

// The same for E2M1, whose codes become the E5M2 of the same value.
void unpack_e2m1(const std::byte* packed, size_t count, std::byte* e5m2);
// Likewise, but only one code of each byte: the one from bit `shift`, which is 0 or 4.
void pick_e2m1(const std::byte* packed, size_t count, uint32_t shift, std::byte* e5m2);

// What a byte of `codes` means below.
enum class Code { e4m3, e5m2, int8, uint8 };

// Which scale and zero point each code has.
struct Groups {
  const float* scales = nullptr;
  const float* zero_points = nullptr;  // for uint8 only
  // Either runs of `size` codes, the first of which lacks its first `skipped`,
  size_t size = 1;
  size_t skipped = 0;
  // or an index for each code.
  const int32_t* indices = nullptr;
};

// out = (code - zero point) * scale, with one rounding.
void scale_codes(Code code, const std::byte* codes, size_t count, const Groups& groups, float* out);

// Scales that are 8-bit floats.
void widen_e4m3(const std::byte* in, size_t count, float* out);
void widen_e8m0(const std::byte* in, size_t count, float* out);

void multiply(float* values, size_t count, float factor);
void divide(float* values, size_t count, float divisor);

// Turns blocks of 32 consecutive nibbles into ggml's order, where byte i holds weights i and i + 16.
// The 16 bytes of each block are written `out_stride` apart.
void repack_nibbles(const std::byte* packed, size_t blocks, std::byte* out, size_t out_stride);

// Makes ggml's blocks of NVFP4, each from 64 consecutive nibbles and 4 E4M3 scales. Returns false if a scale is
// negative or NaN: ggml's have no sign, and it reads NaN as 0.
[[nodiscard]] bool repack_nvfp4(const std::byte* packed, const std::byte* scales, size_t blocks, std::byte* out);

}  // namespace togguf::simd
