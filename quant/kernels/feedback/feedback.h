#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "quant/kernels/feedback/factor.h"

namespace togguf::quant {

// Rows share each pass over a factor this many at a time, so callers should bring as many.
inline constexpr size_t kFeedbackRows = 64;

// No weight is moved by more than this share of its unit's largest. So zeros stay zeros, and verify has a bound.
inline constexpr float kFeedbackReach = 0.5F;

// How one matrix's rounding errors are cancelled. Its inputs' second moments are  roots[i] * roots[j] * C[i][j],  up to
// a constant, where `factor` is C's.
struct Feedback {
  const Factor* factor = nullptr;
  std::vector<float> roots;       // from 1e-6 to about 1
  std::vector<float> importance;  // what is left of each column's, given that later columns cancel its error
};

// The most that quantize_with_feedback() allocates for a span of this width.
constexpr uint64_t feedback_scratch_bytes(uint64_t width) { return 3 * kFeedbackRows * width * sizeof(float); }

}  // namespace togguf::quant
