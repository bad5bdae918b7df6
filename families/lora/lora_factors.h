#pragma once

#include "families/checkpoint.h"
#include "families/lora/lora_config.h"
#include "families/lora/lora_update.h"

namespace togguf::families {

// Reads the pairs of factors that PEFT saved in `folder`, and finds the tensor of `base` that each updates. Refuses
// any other trained tensor.
LoraUpdates read_lora_factors(const Path& folder, const LoraConfig& config, const Checkpoint::Tensors& base,
                              Notices& notices);

}  // namespace togguf::families
