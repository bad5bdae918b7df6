#pragma once

#include <string>

#include "cli/command_line.h"
#include "togguf/synth.h"

namespace togguf::cli {

// --shape and the options that cut it.
void add_checkpoint_options(CommandLine& line, SynthOptions& options);

// "4 layers of 32 experts, 230 million weights, 460 MB in 3 shards"
std::string describe_checkpoint(const SynthReport& checkpoint);

}  // namespace togguf::cli
