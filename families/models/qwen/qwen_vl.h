#pragma once

#include <vector>

#include "families/checkpoint.h"

namespace togguf::families {

// The blocks of Qwen3-VL's tower whose outputs join the language model's first layers.
std::vector<uint32_t> deepstack_blocks(const Checkpoint& source);

}  // namespace togguf::families
