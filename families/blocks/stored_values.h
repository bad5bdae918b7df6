#pragma once

#include <vector>

#include "tensor/view.h"

// Reading while planning, for the few small tensors that no lazy view can turn into what llama.cpp wants.
namespace togguf::families {

// The weights of a tensor as it was taken, in row-major order.
std::vector<float> read_stored_weights(const View& view);

// The same for a list of I64, exactly.
std::vector<uint64_t> read_stored_integers(const View& view);

}  // namespace togguf::families
