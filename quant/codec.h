#pragma once

#include <cstddef>

#include "io/tensor_type.h"

// Encodes and decodes GGUF's tensor types. Everything here is thread-safe and needs no aligned pointers.
namespace togguf::quant {

// Blocks keep their scales in F16, so callers refuse larger weights, as well as NaN.
inline constexpr float kLargestWeight = 65504;

// Consecutive rows of one matrix.
struct Rows {
  const float* weights = nullptr;
  size_t count = 0;
  size_t length = 0;                  // a whole number of blocks
  const float* importance = nullptr;  // `length` finite values, none negative, or null
};

// Whether quantize() and dequantize() take the type. F32, F16 and BF16 are among them.
bool has_codec(TensorType type);

// Writes byte_size(type, count * length) bytes. A row's bytes depend only on that row and the importance: not on
// the other rows of the call, nor on the CPU if it has FMA.
void quantize(TensorType type, const Rows& rows, std::byte* out);

// `count` weights, a whole number of blocks.
void dequantize(TensorType type, const std::byte* blocks, size_t count, float* out);

// One type's kernels.
struct Codec {
  TensorType type;
  void (*quantize)(const Rows& rows, std::byte* out);
  void (*dequantize)(const std::byte* blocks, size_t count, float* out);
};

}  // namespace togguf::quant
