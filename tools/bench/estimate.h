#pragma once

#include "togguf/estimate.h"

namespace togguf::tools {

EstimateReport run_estimate(const EstimateOptions& options, const Observer& observer);

// Fills in the times and the advice, from the type's bytes and core seconds and the report's rates.
void advise(TypeEstimate& estimate, const EstimateReport& rates, uint64_t largest_tensor_bytes);

std::string estimate_json(const EstimateReport& report);

}  // namespace togguf::tools
