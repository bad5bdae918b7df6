#pragma once

#include "pipeline/plan/plan.h"
#include "togguf/convert.h"

namespace togguf::convert {

// Sets the request's types and rungs from the options' types, variants and sizes to fit.
void add_ladder(const ConvertOptions& options, pipeline::Request& request, Notices& notices);

}  // namespace togguf::convert
