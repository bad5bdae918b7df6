#pragma once

#include <string_view>
#include <vector>

#include "io/checkpoint/stored_tensor.h"

namespace togguf::io {

// Finds a checkpoint's weight files, safetensors or PyTorch, and reads their headers. Names are unique and sorted.
// `stem` is "model", or "adapter_model" for a LoRA folder.
std::vector<StoredTensor> read_weights(const Path& folder, std::string_view stem = "model");

}  // namespace togguf::io
