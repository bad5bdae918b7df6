#pragma once

#include "families/lora/adapter.h"
#include "families/lora/lora_update.h"

namespace togguf::families {

// Finds the tensor of `base` that each pair of factors updates. Refuses any other trained tensor.
LoraUpdates read_lora_factors(const Adapter& adapter, const Checkpoint::Tensors& base, Notices& notices);

}  // namespace togguf::families
