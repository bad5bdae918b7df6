#pragma once

#include "base/json.h"
#include "families/checkpoint.h"

// Mistral publishes params.json and consolidated*.safetensors, for some models with no copy in transformers' layout.
// They are translated to that, so that the families know of one layout only.
namespace togguf::families {

// config.json, or where a folder has only params.json, the one that it stands for.
Json load_checkpoint_config(const Path& folder);

// Renames tensors that have Mistral's names, which Mistral Large 4 keeps even beside a config.json, and puts the rows
// of queries and keys in transformers' order. Leaves any others as they are.
void translate_mistral_tensors(Checkpoint::Tensors& tensors, const Json& config);

}  // namespace togguf::families
