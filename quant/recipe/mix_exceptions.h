#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/metadata.h"

namespace togguf::quant {

// Where llama.cpp's tools choose a tensor's type by the model's architecture.
struct MixExceptions {
  // The rules marked kFalcon in mixes.cpp.
  bool falcon_rules = false;
  // The depth at which the loader calls the model a 70B, whose value tensors get more bits. 0 for none.
  uint32_t layers_of_70b = 0;
  // At that depth, a model with as many value heads as query heads is of another size.
  bool only_grouped_is_70b = false;
  // The converter gives the routers of next-token-prediction layers the other matrices' precision, not F32.
  bool narrow_prediction_routers = false;
  // Matrices that are not quantized, by a part of their names or by how they begin.
  std::vector<std::string_view> unquantized_parts;
  std::vector<std::string_view> unquantized_prefixes;
  // Matrices that every quantized mix gives Q8_0, by a part of their names.
  std::vector<std::string_view> q8_0_parts;
  // The layers that the loader adds to block_count, for a model that runs some of them more than once.
  uint64_t (*repeated_layers)(const Metadata& metadata) = nullptr;
};

}  // namespace togguf::quant
