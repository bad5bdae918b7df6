#pragma once

#include "base/metadata.h"
#include "togguf/inspect.h"

namespace togguf::tools {

// Fills in the keys, the file type and the tokenizer.
void describe_keys(const Metadata& metadata, Inspection& inspection);

}  // namespace togguf::tools
