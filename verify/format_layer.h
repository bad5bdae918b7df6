#pragma once

#include <span>

#include "io/gguf.h"
#include "verify/report.h"

namespace togguf::verify {

// Checks the headers. Returns the model's splits, or none if they cannot be read.
std::vector<io::GgufFile> check_headers(const Path& path, Layer& layer);

// Reads the tensors for NaN and infinity, but not those in which `comparison` has found none already.
void check_finite(std::span<const io::GgufFile> splits, const std::optional<SourceComparison>& comparison,
                  const pipeline::StreamOptions& options, Layer& layer);

}  // namespace togguf::verify
