#pragma once

#include "cli/command_line.h"
#include "cli/convert.h"

namespace togguf::cli {

// --fit and --save-recipe, which replace the options' planner. The options must stay in place until they are parsed.
void add_fit_options(CommandLine& line, ConvertOptions& options);

}  // namespace togguf::cli
