#pragma once

#include "cli/command_line.h"
#include "togguf/delivery.h"
#include "togguf/options.h"
#include "togguf/run.h"

namespace togguf::cli {

// --lora ADAPTER[:SCALE]
void add_lora_option(CommandLine& line, CheckpointOptions& options, const std::string& help);
// --pre-tokenizer, --prediction-layers
void add_reading_options(CommandLine& line, CheckpointOptions& options);
// --on-file, --on-file-arg
void add_on_file_options(CommandLine& line, DeliveryOptions& options);
// --fit and --save-recipe
void add_fit_options(CommandLine& line, QuantizeOptions& options);
// --imatrix, --tensor-type and the other flags that decide types and tensors, except --type itself.
void add_type_options(CommandLine& line, QuantizeOptions& options);
// --set, --unset, --chat-template
void add_edit_options(CommandLine& line, MetadataEdits& edits);
// --threads, --memory, --io
void add_resource_options(CommandLine& line, Resources& resources);

CommandLine::Setter append_rule(QuantizeOptions& options);
CommandLine::Setter append_rule_file(QuantizeOptions& options);

}  // namespace togguf::cli
