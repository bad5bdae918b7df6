#pragma once

#include "base/error.h"
#include "togguf/inspect.h"

namespace togguf::tools {

Inspection inspect(const Path& source);

}  // namespace togguf::tools
