#pragma once

#include <optional>

#include "base/tensor_type.h"
#include "tensor/view.h"

// GGUF's NVFP4 and F8_E4M3 have no room for a scale that a whole matrix shares. A runtime takes it from another tensor.
namespace togguf {

// NVFP4, MXFP4 or F8_E4M3 if a checkpoint holds the source in that format, whether or not a GGUF could.
std::optional<TensorType> released_type(const SourceTensor& source);

// Each matrix of `codes`, times its entry of `scales`, is that matrix of the view that they were made from.
struct SeparateScales {
  TensorType type;  // holds `codes` without loss
  View codes;
  View scales;
  bool quantizes_input;  // the checkpoint was calibrated for activations of 4 bits
};

// Nothing unless the view is all NVFP4 or all FP8, each of its matrices has one such scale, and NVFP4's blocks are
// whole.
std::optional<SeparateScales> separate_scales(const View& view);

}  // namespace togguf
