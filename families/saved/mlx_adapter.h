#pragma once

#include "base/json.h"
#include "families/checkpoint.h"

namespace togguf::families {

// Gives an adapter that mlx-lm saved the keys, names and axes that PEFT would have. Leaves any other as it is.
void translate_mlx_adapter(Json& config, Checkpoint::Tensors& tensors);

}  // namespace togguf::families
