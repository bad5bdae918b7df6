#pragma once

#include <string>
#include <vector>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

struct FittedRecipe {
  std::string name;
  // In place of the size, these give the same file.
  std::vector<quant::TypeOverride> rules;
};

struct FittedPlan {
  Plan plan;
  std::vector<FittedRecipe> recipes;  // one for each rung with a size
};

// Its name, such as "FIT-20G" or "FIT-4.5BPW", is no standard type's.
Rung rung_to_fit(SizeLimit size);

// For each rung with a size, chooses each tensor's type so that the model's files, without a projector, stay within it
// and lose the least. The request's overrides hold. Reads a sample of each tensor's rows, once for all sizes.
FittedPlan make_fitted_plan(const Request& request, const Source& source, const StreamOptions& options);

}  // namespace togguf::pipeline
