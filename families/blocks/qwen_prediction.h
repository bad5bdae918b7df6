#pragma once

#include <functional>
#include <vector>

#include "families/blocks/decoder.h"

namespace togguf::families {

// Adds the nextn.* tensors from a layer that takes from "mtp" itself.
using AddPredictionEnds = std::function<void(const LayerBuilder& shared)>;

// Those of Qwen3-Next and Qwen3.5.
void add_qwen_prediction_ends(const LayerBuilder& shared);

// layers_with_prediction for Qwen's layout: the blocks in mtp.layers.N, and beside them one copy of what comes before
// and after a block, which llama.cpp wants in each.
std::vector<LayerBuilder> layers_with_qwen_prediction(const DecoderBuilder& decoder,
                                                      const AddPredictionEnds& add_ends = add_qwen_prediction_ends);

}  // namespace togguf::families
