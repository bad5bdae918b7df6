#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "pipeline/plan/plan.h"

// A checkpoint's NVFP4 and FP8 stay as they are only together with a tensor of scales.
namespace togguf::pipeline {

// Which tensors `types` keeps so.
std::vector<size_t> tensors_with_kept_scales(std::span<const quant::TensorFacts> facts,
                                             std::span<const TensorType> types);

// The model is the last of the plan's tensors, from `first` on. Takes the scales out of the views of those that are
// `kept`, counted from there, and appends them as tensors.
void keep_scales(Plan& plan, size_t first, std::span<const size_t> kept, Metadata& metadata);

}  // namespace togguf::pipeline
