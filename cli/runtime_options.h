#pragma once

#include "cli/command_line.h"
#include "togguf/runtime.h"

// The options of the commands that run a model.
namespace togguf::cli {

// --text, --chunks, --chunk-tokens, --parse-special
void add_text_options(CommandLine& line, TextOptions& text);
// --runtime, --gpu-layers
void add_runtime_choice(CommandLine& line, RuntimeOptions& runtime);
// Those, --work-dir, --threads, --memory
void add_runtime_options(CommandLine& line, RuntimeOptions& runtime, std::optional<Path>& work_folder,
                         Resources& resources);

}  // namespace togguf::cli
