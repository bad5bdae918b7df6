#pragma once

#include <vector>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"
#include "quant/recipe/size_budget.h"

namespace togguf::pipeline {

// Sets the cost of each choice, by quantizing a sample of the tensor's rows to its type. `choices` and `model` have
// an item for each of the model's tensors in `plan`. A tensor with a single choice is not read.
void estimate_costs(std::vector<quant::TypeChoices>& choices, const Plan& plan, const quant::ModelFacts& model,
                    const StreamOptions& options);

}  // namespace togguf::pipeline
