#pragma once

#include <vector>

#include "io/checkpoint/stored_tensor.h"

namespace togguf::io {

// The format's own limit.
inline constexpr uint64_t kMaxSafetensorsHeaderBytes = 100'000'000;

// The tensors of one file, in the order of their data.
std::vector<StoredTensor> read_safetensors(const Path& path);

}  // namespace togguf::io
