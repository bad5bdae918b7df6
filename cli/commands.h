#pragma once

#include <span>
#include <string>

#include "cli/command_line.h"

namespace togguf::cli {

// Runs a whole command line, the program's name first, and returns the exit status.
int run(std::span<const std::string> arguments);

// Each declares its options, parses, works, and returns the exit status or throws.
#define TOGGUF_COMMAND(name, function, summary) int function(CommandLine& line);
#include "cli/commands.inc"
#undef TOGGUF_COMMAND

}  // namespace togguf::cli
