#pragma once

#include "togguf/error.h"

namespace togguf {

// Whether the same call may succeed later with nothing changed, as after a server's fault or an interruption.
TOGGUF_API bool retry_may_help(const Failure& failure);

}  // namespace togguf
