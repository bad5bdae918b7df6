#include "simd/differences.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/differences.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// With kGrouped false, each lane is a group of its own.
template <bool kGrouped, typename D>
void add_difference(D d, const float* expected, const float* actual, size_t count, size_t step, float slack,
                    Difference& total) {
  auto squared_error = hn::Zero(d);
  auto squared_expected = hn::Zero(d);
  auto peak = hn::Zero(d);
  for (size_t first = 0; first < count; first += step) {
    auto largest = hn::Set(d, std::numeric_limits<float>::min());
    auto largest_error = hn::Zero(d);
    for (size_t i = first; i < first + step; i += hn::Lanes(d)) {
      const auto want = hn::LoadU(d, expected + i);
      const auto have = hn::LoadU(d, actual + i);
      // Equal infinities are no error.
      const auto error = hn::IfThenZeroElse(hn::Eq(want, have), hn::Abs(hn::Sub(want, have)));
      squared_error = hn::MulAdd(error, error, squared_error);
      squared_expected = hn::MulAdd(want, want, squared_expected);
      largest = hn::Max(largest, hn::Abs(want));
      largest_error = hn::Max(largest_error, error);
    }
    if constexpr (kGrouped) largest = hn::MaxOfLanes(d, largest);
    peak = hn::Max(peak, hn::Div(hn::Sub(largest_error, hn::Set(d, slack)), largest));
  }
  total.squared_error += hn::GetLane(hn::SumOfLanes(d, squared_error));
  total.squared_expected += hn::GetLane(hn::SumOfLanes(d, squared_expected));
  total.peak = std::max(total.peak, hn::GetLane(hn::MaxOfLanes(d, peak)));
}

Difference measure_difference(const float* expected, const float* actual, size_t count, size_t group, float slack) {
  const hn::CappedTag<float, 16> d;
  Difference total;
  if (group > 1) {
    add_difference<true>(d, expected, actual, count, group, slack, total);
    return total;
  }
  const size_t whole = count - count % hn::Lanes(d);
  add_difference<false>(d, expected, actual, whole, hn::Lanes(d), slack, total);
  add_difference<false>(hn::CappedTag<float, 1>(), expected + whole, actual + whole, count - whole, 1, slack, total);
  return total;
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(measure_difference);

Difference measure_difference(const float* expected, const float* actual, size_t count, size_t group, float slack) {
  return HWY_DYNAMIC_DISPATCH(measure_difference)(expected, actual, count, group, slack);
}

}  // namespace togguf::simd
#endif
