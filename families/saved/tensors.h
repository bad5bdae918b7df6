#pragma once

#include "base/json.h"
#include "families/checkpoint.h"

namespace togguf::families {

// A checkpoint's tensors as transformers would have saved them, unquantized, whichever trainer or library did save
// them. The notices say what was undone or left out. Reads the headers, and no weights.
Checkpoint::Tensors read_checkpoint_tensors(const Path& folder, const Json& config, Notices& notices);

}  // namespace togguf::families
