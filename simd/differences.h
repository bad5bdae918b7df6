#pragma once

#include <cstddef>

namespace togguf::simd {

// The last bits of the sums depend on the CPU's vector width.
struct Difference {
  float squared_error = 0;  // not finite if `actual` has a NaN or a stray infinity
  float squared_expected = 0;
  // Over all groups, the most by which an error exceeds the slack, as a share of the group's largest expected value.
  float peak = 0;
};

// `group` is 1 or a multiple of 16, and divides `count`.
Difference measure_difference(const float* expected, const float* actual, size_t count, size_t group, float slack);

}  // namespace togguf::simd
