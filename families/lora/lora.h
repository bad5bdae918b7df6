#pragma once

#include "families/load.h"
#include "families/lora/adapter_files.h"

namespace togguf::families {

// Converts a LoRA adapter for its base, whose family says where each weight goes. That is `options.base`, or else the
// model that the adapter names.
LoadedSource load_adapter(const Path& folder, const LoadOptions& options);

}  // namespace togguf::families
