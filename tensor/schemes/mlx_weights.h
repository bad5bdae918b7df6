#pragma once

#include <optional>

#include "base/json.h"
#include "tensor/schemes/unused_tensors.h"
#include "tensor/view.h"

namespace togguf {

// The part of config.json that describes MLX's quantization, if there is one.
std::optional<Json> mlx_settings(const Json& config);

// Joins the U32 words of "MODULE.weight" with the module's scales and biases, which are taken from `unused`.
View join_mlx(const io::StoredTensor& words, const Json& settings, UnusedTensors& unused);

}  // namespace togguf
