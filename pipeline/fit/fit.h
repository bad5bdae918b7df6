#pragma once

#include <cstdint>
#include <vector>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

struct FittedPlan {
  Plan plan;
  // In place of the size, these give the same plan.
  std::vector<quant::TypeOverride> recipe;
};

// Chooses each tensor's type so that the model's files, without a projector, take at most `size` bytes and lose the
// least. The request's overrides hold, and its type must be auto. Reads a sample of each tensor's rows.
FittedPlan make_fitted_plan(const Request& request, const Source& source, uint64_t size, const StreamOptions& options);

}  // namespace togguf::pipeline
