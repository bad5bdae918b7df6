#pragma once

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

// Runs some of a plan's jobs, from all over the model, for about `seconds` at most. Nothing is written.
namespace togguf::tools {

struct ReadSample {
  pipeline::StreamReport stream;
  double bytes_per_second = 0;
};
ReadSample sample_reading(const pipeline::Plan& plan, double seconds, const pipeline::StreamOptions& options);

struct ComputeSample {
  uint64_t bytes_read = 0;
  double core_seconds = 0;  // for the whole plan
};
ComputeSample sample_computing(const pipeline::Plan& plan, double seconds, const pipeline::StreamOptions& options);

}  // namespace togguf::tools
