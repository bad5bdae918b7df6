#pragma once

#include "cli/command_line.h"
#include "togguf/convert.h"

namespace togguf::cli {

// --fit and --variant, each of which adds files to those of --type.
void add_ladder_options(CommandLine& line, ConvertOptions& options);

}  // namespace togguf::cli
