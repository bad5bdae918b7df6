#pragma once

#include "base/json.h"
#include "families/checkpoint.h"

// mlx-lm and mlx-vlm save a model as they compute with it: experts stacked, the channels of convolutions last, and in
// some families 1 added to the norms. That is undone here, except where a family's GGUF has MLX's layout already.
namespace togguf::families {

// Goes by the tensors' names and shapes, since a file that says "mlx" may have any layout, and one that was saved again
// may not say it. Leaves any other checkpoint as it is.
void translate_mlx_tensors(Checkpoint::Tensors& tensors, const Json& config, Notices& notices);

}  // namespace togguf::families
