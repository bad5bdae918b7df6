#pragma once

#include <span>
#include <string>
#include <string_view>

#include "families/model.h"
#include "io/gguf/gguf.h"

// llama.cpp multiplies what a matrix gives by the tensor "NAME.scale", which has a number for each expert.
namespace togguf::families {

// "blk.0.ffn_up.scale" for "blk.0.ffn_up.weight". Empty for a name that does not end so.
std::string scale_name(std::string_view weight_name);

// Whether the target build both loads such a scale for this tensor of the model, and applies it.
bool takes_scale(const Model& model, const ModelTensor& tensor);

// Builds before the target load such scales too, but many of their graphs ignore them.
bool has_kept_scales(std::span<const io::GgufTensor> tensors);

// The tensors that this key lists, with a flag each in the next, say if a GPU may round their input to 4 bits.
inline constexpr std::string_view kTensorNamesKey = "general.tensor_extra.name";
inline constexpr std::string_view kFourBitInputKey = "general.tensor_extra.prec_a4";

}  // namespace togguf::families
