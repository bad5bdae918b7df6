#pragma once

#include <string>
#include <variant>
#include <vector>

#include "io/stored_tensor.h"
#include "io/tensor_type.h"

namespace togguf::families {

// F64, F32, F16 or BF16 elements.
struct PlainEncoding {
  io::Dtype dtype;
};

// A GGUF source's tensor.
struct GgufEncoding {
  TensorType type;
};

// Values that a family computed. No file holds them.
struct ConstantEncoding {
  std::vector<float> values;
};

using Encoding = std::variant<PlainEncoding, GgufEncoding, ConstantEncoding>;

// A run of weights, numbered in the order in which they are stored. Decoding happens in these coordinates, so block
// scales survive any view.
struct SourceTensor {
  std::string name;
  io::ByteRange bytes;
  Encoding encoding;
};

}  // namespace togguf::families
