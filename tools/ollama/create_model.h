#pragma once

#include "togguf/ollama.h"

namespace togguf::tools {

CreateReport create_model(const CreateOptions& options, const Observer& observer);

}  // namespace togguf::tools
