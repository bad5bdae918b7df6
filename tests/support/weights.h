#pragma once

#include <string>
#include <vector>

#include "io/checkpoint/stored_tensor.h"

namespace togguf::test {

// A tensor to write: its bytes as a file stores them.
struct Weight {
  std::string name;
  io::Dtype dtype = io::Dtype::F32;
  Shape shape;
  std::string bytes;
};

// `dtype` is F32, F64, or BF16 or F16, to which values are cut towards zero.
Weight weight(std::string name, Shape shape, const std::vector<float>& values, io::Dtype dtype = io::Dtype::F32);

// For integers and bit patterns: `items` are stored as they are.
template <typename T>
Weight raw_weight(std::string name, io::Dtype dtype, Shape shape, const std::vector<T>& items) {
  return {std::move(name),
          dtype,
          std::move(shape),
          {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)}};
}

std::string safetensors_bytes(const std::vector<Weight>& weights);

// Returns the tensors as the reader sees them, in the order of `weights`.
std::vector<io::StoredTensor> write_safetensors(const Path& file, const std::vector<Weight>& weights);

}  // namespace togguf::test
