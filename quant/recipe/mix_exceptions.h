#pragma once

#include <cstdint>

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
};

}  // namespace togguf::quant
