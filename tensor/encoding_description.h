#pragma once

#include <string>

#include "tensor/source_tensor.h"

namespace togguf {

// All that decides a source tensor's weights, other than the bytes that source_ranges() lists, and nothing of where
// those lie. Finished work is kept only if this is unchanged. It is for hashing, not for reading.
std::string describe(const Encoding& encoding);

}  // namespace togguf
