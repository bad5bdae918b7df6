#pragma once

#include "base/error.h"
#include "togguf/edit.h"

namespace togguf::tools {

EditReport edit_gguf(const EditOptions& options, const Observer& observer = {});

}  // namespace togguf::tools
