#pragma once

#include "families/load.h"
#include "verify/report.h"

namespace togguf::verify {

struct VerifyRequest {
  std::vector<Path> files;     // of a model's splits, any or all
  std::vector<Path> runtimes;  // llama-server programs
  std::optional<Path> source;
  families::LoadOptions load;
  std::vector<uint32_t> pruned_layers;   // of the source
  uint32_t time_limit = 600;             // in seconds, for each start of a runtime and each request
  std::optional<uint64_t> largest_load;  // default: the free memory
};

// One report for each model. A fault of a file is a failed check, never an exception.
std::vector<FileReport> verify_files(const VerifyRequest& request, const pipeline::StreamOptions& options);

}  // namespace togguf::verify
