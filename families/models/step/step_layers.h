#pragma once

#include <cstddef>
#include <vector>

#include "families/blocks/decoder.h"

// What a Step config says layer by layer. Its lists may go on over the prediction layers; `blocks` counts those that
// the file has.
namespace togguf::families {

// Writes the window, and returns the blocks that have it.
std::vector<bool> add_step_window(const DecoderBuilder& decoder, size_t blocks);

// Writes the heads of each block, and returns the sizes of the sliding ones.
Sizes declare_step_heads(const DecoderBuilder& decoder, const std::vector<bool>& sliding);

void add_step_rope(const DecoderBuilder& decoder, const std::vector<bool>& sliding);

// Writes where each block's feed-forward networks cut off their gate and their up projection.
void declare_step_limits(const DecoderBuilder& decoder, size_t blocks);

}  // namespace togguf::families
