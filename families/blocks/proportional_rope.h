#pragma once

#include "families/blocks/rope.h"

namespace togguf::families {

// As add_rope, for a graph that always reads rope_freqs. It also knows the type "proportional", which turns only the
// first pairs of the whole head's frequencies.
void add_proportional_rope(const DecoderBuilder& decoder, const RopeOptions& options = {});

}  // namespace togguf::families
