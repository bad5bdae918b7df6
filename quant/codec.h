#pragma once

#include <cstddef>

#include "base/tensor_type.h"

// Encodes and decodes GGUF's tensor types. Everything here is thread-safe and needs no aligned pointers.
namespace togguf::quant {

// Blocks keep their scales in F16, so callers refuse larger weights, as well as NaN.
inline constexpr float kLargestWeight = 65504;
inline constexpr float kLargestE4m3 = 448;

// What callers refuse to exceed in a quantized type. Beyond it, those with 8-bit floats saturate.
constexpr float largest_weight(TensorType type) {
  if (type == TensorType::F8_E4M3) return kLargestE4m3;
  return type == TensorType::NVFP4 ? 6 * kLargestE4m3 : kLargestWeight;
}

// Consecutive rows of one matrix.
template <class Weight>
struct RowsOf {
  const Weight* weights = nullptr;
  size_t count = 0;
  size_t length = 0;                  // a whole number of blocks
  const float* importance = nullptr;  // `length` finite values, none negative, or null
};
using Rows = RowsOf<float>;
using Bf16Rows = RowsOf<std::byte>;  // two bytes a weight

// Whether quantize() and dequantize() take the type. F32, F16 and BF16 are among them.
bool has_codec(TensorType type);

// Writes byte_size(type, count * length) bytes. A row's bytes depend only on that row and the importance: not on
// the other rows of the call, nor on the CPU if it has FMA.
void quantize(TensorType type, const Rows& rows, std::byte* out);

// The same bytes for a quantized type, straight from a checkpoint's BF16. Returns false, with `out` unfinished, if a
// weight is NaN or beyond largest_weight().
[[nodiscard]] bool quantize_bf16(TensorType type, const Bf16Rows& rows, std::byte* out);

struct Feedback;

// Whether quantize_with_feedback() takes the type: those of 1 to 6 bits.
bool takes_feedback(TensorType type);

// As quantize(), with less error in the rows' products with their inputs and more in the weights. Ignores
// `rows.importance`.
void quantize_with_feedback(TensorType type, const Rows& rows, const Feedback& feedback, std::byte* out);

// `count` weights, a whole number of blocks.
void dequantize(TensorType type, const std::byte* blocks, size_t count, float* out);

// One type's kernels.
struct Codec {
  TensorType type;
  void (*quantize)(const Rows& rows, std::byte* out);
  void (*dequantize)(const std::byte* blocks, size_t count, float* out);
  bool (*quantize_bf16)(const Bf16Rows& rows, std::byte* out) = nullptr;
  void (*quantize_with_feedback)(const Rows& rows, const Feedback& feedback, std::byte* out) = nullptr;
};

}  // namespace togguf::quant
