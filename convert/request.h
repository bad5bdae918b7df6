#pragma once

#include "pipeline/plan/plan.h"
#include "togguf/convert.h"

// Checks a caller's options, and turns them into what the planner takes. Each refusal is a UsageError.
namespace togguf::convert {

std::vector<quant::TypeOverride> overrides_of(const std::vector<TensorTypeRule>& rules, Notices& notices);
std::vector<FileType> file_types();
// In lower case. Refuses an unknown one.
std::vector<std::string> checked_file_types(const std::vector<std::string>& names);
std::vector<uint32_t> sorted_layers(std::vector<uint32_t> layers);
families::LoadOptions load_options_of(const CheckpointOptions& options);

// The part of a request that `convert` and `create` share. Reads the files of tensor types.
pipeline::Request request_of(const CheckpointOptions& checkpoint, const QuantizeOptions& quantize,
                             const MetadataEdits& edits, Notices& notices);
pipeline::Request request_of(const ConvertOptions& options, Notices& notices);

}  // namespace togguf::convert
