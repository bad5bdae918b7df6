#pragma once

#include <optional>

#include "tensor/schemes/unused_tensors.h"
#include "tensor/view.h"

namespace togguf {

// Whether the tensor holds the scales of bitsandbytes' weights.
bool is_bitsandbytes_scale(const io::StoredTensor& tensor);

// Nothing unless the tensor holds bitsandbytes' NF4, FP4 or INT8. Its companions say all that decoding needs, and are
// taken from `unused`. The config is not asked: merged models are saved with a stale one, or with none.
std::optional<View> join_bitsandbytes(const io::StoredTensor& weights, UnusedTensors& unused);

}  // namespace togguf
