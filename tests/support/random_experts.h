#pragma once

#include "tests/support/scratch.h"

namespace togguf::test {

// Writes a BF16 GGUF of one layer with 16 experts and normally distributed weights, which no runtime would load.
Path write_random_experts(const Scratch& scratch);

}  // namespace togguf::test
