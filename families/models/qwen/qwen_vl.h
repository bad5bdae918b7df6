#pragma once

#include <vector>

#include "families/checkpoint.h"

namespace togguf::families {

// The object that holds vision_config: all of config.json, or Qwen3-Omni's thinker_config.
Json multimodal_config(const Checkpoint& source);

// The blocks of Qwen3-VL's tower whose outputs join the language model's first layers.
std::vector<uint32_t> deepstack_blocks(const Checkpoint& source);

}  // namespace togguf::families
