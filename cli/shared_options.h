#pragma once

#include <functional>

#include "cli/command_line.h"
#include "pipeline/plan/plan.h"
#include "pipeline/run.h"

namespace togguf::cli {

// Checks each name. "q4_k_m,q8_0" is a ladder.
std::vector<std::string> parse_file_types(std::string_view text);

// --imatrix, --tensor-type and the other flags that decide types and tensors, except --type itself.
void add_type_options(CommandLine& line, pipeline::Request& request);
// --set, --unset, --chat-template
void add_edit_options(CommandLine& line, io::MetadataEdits& edits);
// --threads, --memory, --io
void add_stream_options(CommandLine& line, pipeline::StreamOptions& options);

// Calls `work` with options that show its progress and let a signal stop it.
void with_progress(pipeline::StreamOptions options, const std::function<void(const pipeline::StreamOptions&)>& work);
// The same for work that a journal keeps, which an interruption then says.
void with_resumable_progress(const pipeline::StreamOptions& options,
                             const std::function<void(const pipeline::StreamOptions&)>& work);

}  // namespace togguf::cli
