#pragma once

#include "families/load.h"

namespace togguf::families {

// Whether PEFT saved an adapter here. The folder may hold a whole model too.
bool holds_adapter(const Path& folder);

// Converts a PEFT LoRA adapter for the model in `options.base`, whose family says where each weight goes.
LoadedSource load_adapter(const Path& folder, const LoadOptions& options);

}  // namespace togguf::families
