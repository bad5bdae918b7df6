#pragma once

#include "families/checkpoint.h"
#include "families/config.h"

namespace togguf::families {

// Whether transformers' name of an activation means GELU. llama.cpp has its tanh form, so the exact one gives a notice.
bool runs_as_gelu(const Checkpoint& source, std::string_view activation);

// Refuses a key that is present and names any other activation.
void require_gelu(const Checkpoint& source, const Config& config, std::string_view key);

}  // namespace togguf::families
