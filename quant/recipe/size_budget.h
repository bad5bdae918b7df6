#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/tensor_type.h"

namespace togguf::quant {

// One way to store a tensor.
struct TypeChoice {
  TensorType type;
  uint64_t bytes;
  double cost;  // the harm to the model; costs of different tensors add up
};

using TypeChoices = std::vector<TypeChoice>;

// One choice for each tensor, within `budget` bytes in all and at nearly the least cost. Where even the smallest
// choices exceed the budget, they are the result.
std::vector<TypeChoice> fill_budget(std::span<const TypeChoices> tensors, uint64_t budget);

}  // namespace togguf::quant
