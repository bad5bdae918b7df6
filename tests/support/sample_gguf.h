#pragma once

#include <set>
#include <string>
#include <vector>

#include "io/gguf/gguf.h"

namespace togguf::test {

// Writes a small llama-like GGUF of seeded BF16 noise, whose tensors start and end within disk blocks.
// `vocabulary` sets the size of the largest tensor.
void write_sample_gguf(const Path& path, uint32_t layers = 2, uint64_t vocabulary = 37, uint32_t seed = 1);

std::set<std::string> names_in(const Path& folder);

}  // namespace togguf::test
