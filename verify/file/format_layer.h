#pragma once

#include <span>

#include "io/gguf/gguf.h"
#include "verify/report.h"

namespace togguf::verify {

// Checks the headers. Returns the model's splits, or none if they cannot be read.
std::vector<io::GgufFile> check_headers(const Path& path, Layer& layer);

// Adds a check if the model has any.
void check_chat_templates(const Metadata& metadata, Layer& layer);

// Looks at the scales of `count` blocks. Of a type without blocks, each weight counts as one.
bool has_non_finite(TensorType type, const std::byte* blocks, uint64_t count);

// Reads the tensors for NaN, infinity and matrices of zeros, but not those in which the report's comparison has found
// none already.
void check_finite(std::span<const io::GgufFile> splits, const pipeline::StreamOptions& options, FileReport& report);

}  // namespace togguf::verify
