#pragma once

#include <span>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

// "model.gguf.sha256", or with a `label` such as "part-2-of-4", "model.gguf.part-2-of-4.sha256".
Path checksum_list_path(const Path& whole, std::string_view label);
std::string checksum_line(std::string_view digest, const Path& file);

// Writes, beside each model, a list for `sha256sum -c`, and returns the lists' paths. Reads the finished files back,
// but for those with a digest in `known`, which is by index into the plan's files.
std::vector<Path> write_checksums(const Plan& plan, std::span<const size_t> files, std::string_view label,
                                  const StreamOptions& options, std::span<const std::string> known = {});

}  // namespace togguf::pipeline
