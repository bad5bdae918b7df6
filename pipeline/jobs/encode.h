#pragma once

#include <cstddef>
#include <span>

#include "pipeline/jobs/factor_cache.h"
#include "pipeline/jobs/jobs.h"
#include "pipeline/plan/plan.h"

namespace togguf::pipeline {

// Weights that the chosen type cannot hold. Running again would not help.
inline constexpr Code kUnfitWeights = {"unfit-weights"};

// Where a task's weights go.
struct Target {
  TensorType type;
  std::byte* bytes;
};

// For for_each_strip(), when its strips go to encode_strip().
uint64_t rows_to_encode_together(const Plan& plan, const Task& task);

// Writes the strip to every target, decoding it at most once and quantizing it once for each type.
// Returns how many scales of a repacked source had to be rounded to fit F16.
uint64_t encode_strip(const Plan& plan, const Strip& strip, std::span<const Target> targets, FactorCache& factors);

}  // namespace togguf::pipeline
