#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/shape.h"
#include "io/os/file.h"

namespace togguf::io {

// An element's format in a checkpoint.
enum class Dtype { F64, F32, F16, BF16, F8_E4M3, F8_E5M2, F8_E8M0, I64, I32, I16, I8, U64, U32, U16, U8, BOOL };

uint32_t size_of(Dtype dtype);
// As safetensors spells it.
std::string_view name_of(Dtype dtype);
std::optional<Dtype> dtype_from_name(std::string_view name);

// A tensor as a checkpoint's file holds it. The reader has checked that every element lies inside `bytes`.
struct StoredTensor {
  std::string name;
  Dtype dtype = Dtype::F32;
  Shape shape;
  std::vector<uint64_t> strides;  // in elements; empty when row-major
  ByteRange bytes;                // from the first element to the last
};

// Limits for every kind of weight file.
inline constexpr size_t kMaxTensors = 2'000'000;
inline constexpr size_t kMaxTensorNameBytes = 1024;
inline constexpr size_t kMaxTensorAxes = 8;

// element_count, or nothing if the axes that are not empty multiply to more than 2^56, which leaves room to count
// bytes.
std::optional<uint64_t> checked_element_count(const Shape& shape);

// The values of a small tensor of integers, F64, F32, F16 or BF16, in row-major order. For planning, not for speed.
std::vector<double> read_numbers(const StoredTensor& tensor);

}  // namespace togguf::io
