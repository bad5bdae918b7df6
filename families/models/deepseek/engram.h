#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

// DeepSeek V4.1's n-gram memory: in some layers, hashes of the last few tokens pick rows of a huge table. The model's
// code derives the hashes' constants when it starts, and llama.cpp reads them from the file.
void add_engram(const DecoderBuilder& decoder, uint64_t streams);

}  // namespace togguf::families
