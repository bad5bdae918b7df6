#pragma once

#include <span>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

// Reads the finished files back and writes, beside each model, a list for `sha256sum -c`: "model.gguf.sha256", or
// with a `label` such as "part-2-of-4", "model.gguf.part-2-of-4.sha256". Returns the lists' paths.
std::vector<Path> write_checksums(const Plan& plan, std::span<const size_t> files, std::string_view label,
                                  const StreamOptions& options);

}  // namespace togguf::pipeline
