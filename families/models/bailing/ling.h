#pragma once

#include "families/architecture.h"
#include "families/blocks/deepseek_experts.h"

namespace togguf::families {

// Also refuses the biases and further norms that a config of any version can ask for, and no published model has.
RouterOptions ling_router(const Config& config);

TokenizerQuirks ling_tokenizer();

}  // namespace togguf::families
