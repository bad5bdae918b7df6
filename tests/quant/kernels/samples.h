#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "quant/codec.h"

namespace togguf::quant::testing {

using Bytes = std::vector<std::byte>;
using Values = std::vector<float>;

// Integer arithmetic and exact scaling only, so that every platform draws the same values.
Values bell_weights(size_t count, uint64_t seed);
Values skewed_importance(size_t count, uint64_t seed);

// Rows are as long as `importance`; with none, there is one row. Checks that nothing is written outside the blocks.
Bytes encode(TensorType type, const Values& weights, const Values& importance = {});
Values decode(TensorType type, const Bytes& blocks);

// The RMS error as a share of the weights' RMS, both weighted by `importance` if there is any.
double relative_error(const Values& weights, const Values& decoded, const Values& importance = {});

// Every quantized type that has a codec.
std::vector<TensorType> quantized_types();

// Runs `check` under each Highway target that this CPU supports, the best first. `fused` is whether it has FMA.
void on_every_target(const std::function<void(bool fused)>& check);

}  // namespace togguf::quant::testing
