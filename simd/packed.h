#pragma once

#include <cstddef>
#include <cstdint>

// Decodes packed integer codes straight to floats. Each function reads only the bytes that hold its `count` codes,
// which start at a byte. No pointer needs more than its type's alignment.
namespace togguf::simd {

// Group and block sizes below are multiples of this.
inline constexpr size_t kPackedRun = 16;

inline constexpr size_t kPackedSlack = 16;

// Spreads a stream of codes of 1 to 8 bits, lowest bits first, to one code a byte. `count` is a multiple of kPackedRun.
// This one may read kPackedSlack bytes past the codes.
void unpack_stream(uint32_t bits, const std::byte* packed, size_t count, std::byte* codes);

struct AffineGroups {
  const float* scales = nullptr;
  const float* biases = nullptr;
  size_t size = kPackedRun;
};

// out = code * scale + bias, for a stream of codes of 1 to 8 bits, lowest bits first.
void decode_affine(uint32_t bits, const std::byte* packed, size_t count, const AffineGroups& groups, float* out);

struct CodeBookBlocks {
  const float* levels = nullptr;  // 16
  const float* scales = nullptr;
  size_t size = kPackedRun;
};

// out = levels[code] * scale, for 4-bit codes, high nibble first.
void decode_code_book(const std::byte* packed, size_t count, const CodeBookBlocks& blocks, float* out);

// out = (code - zero point) * scale, for the 4-bit code that each word has from bit `shift` on.
void decode_nibble_of_words(const uint32_t* words, size_t count, uint32_t shift, float zero_point, float scale,
                            float* out);

}  // namespace togguf::simd
