#pragma once

#include "evaluate/calibrate/accumulator.h"
#include "togguf/calibrate.h"

// What the statistics cover, and what they miss.
namespace togguf::evaluate {

// In a file's order. Without sums, there are no counts of tokens.
std::vector<CalibratedTensor> calibrated_tensors(const StatisticsPlan& plan, const Accumulator* sums);

Notices tensors_not_run(const StatisticsPlan& plan, const std::vector<ModelTensorFacts>& tensors);
Notices experts_not_seen(const std::vector<CalibratedTensor>& tensors);

}  // namespace togguf::evaluate
