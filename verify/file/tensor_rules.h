#pragma once

#include <vector>

#include "families/architecture.h"

namespace togguf::verify {

// The rules for the tensors outside the layers, and for each layer's: the record's own, then those of usual blocks.
std::vector<families::TensorRule> model_rules(const families::RequiredTensors& required);
std::vector<families::TensorRule> layer_rules(const families::RequiredTensors& required);

}  // namespace togguf::verify
