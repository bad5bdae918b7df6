#pragma once

#include "convert/session.h"
#include "togguf/runtime.h"

namespace togguf::evaluate {

// The togguf-runtime to start, which is compiled first if need be.
Path runtime_program(const RuntimeOptions& options, const convert::Session& session);

RuntimeFacts find_runtime(const RuntimeOptions& options, const Observer& observer);

}  // namespace togguf::evaluate
