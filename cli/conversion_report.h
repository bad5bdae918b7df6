#pragma once

#include "togguf/convert.h"

namespace togguf::cli {

// The summary of a run, or what a dry run found.
void print_conversion(const ConvertReport& report, bool json);

}  // namespace togguf::cli
