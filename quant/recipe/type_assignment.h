#pragma once

#include <vector>

#include "quant/recipe/mixes.h"

namespace togguf::quant {

// Each tensor's type: what the user, the source or the mix wants, in that order, made possible for its rows and its
// importance. Without a mix, a GGUF keeps its types. A checkpoint's unquantized matrices get `precision`.
std::vector<TensorType> assign_types(const Mix* mix, TensorType precision, const ModelFacts& model,
                                     const RecipeOptions& options, Notices& notices);

}  // namespace togguf::quant
