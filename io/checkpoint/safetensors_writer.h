#pragma once

#include <span>
#include <string>

#include "io/checkpoint/stored_tensor.h"

namespace togguf::io {

struct SafetensorsEntry {
  std::string name;
  Dtype dtype = Dtype::F32;
  Shape shape;

  uint64_t bytes() const { return element_count(shape) * size_of(dtype); }
};

// Everything before the data, which follows in the order of `entries` with no gaps.
std::string encode_safetensors_header(std::span<const SafetensorsEntry> entries);

}  // namespace togguf::io
