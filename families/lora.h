#pragma once

#include "families/load.h"

namespace togguf::families {

// Whether the folder is to be converted as a PEFT adapter: it holds one and no whole model, or --base was given.
bool is_adapter(const Path& folder, const LoadOptions& options);

// Converts a PEFT LoRA adapter for the model in `options.base`, whose family says where each weight goes.
LoadedSource load_adapter(const Path& folder, const LoadOptions& options);

}  // namespace togguf::families
