#pragma once

#include "families/checkpoint.h"

namespace togguf::families {

// Some releases store biases of zeros, which the model does not use.
void drop_zero_biases(const Checkpoint& source);

}  // namespace togguf::families
