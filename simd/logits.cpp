#include "simd/logits.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/logits.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// After highway.h
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Logits are taken this many at a time, and each of those places has a sum of its own, whatever the vector width.
constexpr size_t kLogitGroup = 64;
// Further below the largest, a logit's probability would be a subnormal float, which is slow.
constexpr float kDeepestLogit = -80;

// `values` + `first`, or a copy with a filler if less than a group is left.
template <typename T>
HWY_INLINE const T* whole_group(const T* values, size_t first, size_t count, T filler, T* copy) {
  if (first + kLogitGroup <= count) return values + first;
  std::fill(std::copy(values + first, values + count, copy), copy + kLogitGroup, filler);
  return copy;
}

template <class D>
HWY_INLINE void add_to_doubles(D d, hn::Vec<D> values, double* sums) {
  HWY_ALIGN float lanes[kLogitGroup];
  hn::Store(values, d, lanes);
  for (size_t i = 0; i < hn::Lanes(d); ++i) sums[i] += lanes[i];
}

Softmax softmax_of(const float* logits, size_t count) {
  constexpr float kNone = -std::numeric_limits<float>::infinity();
  const hn::CappedTag<float, 16> d;
  float copy[kLogitGroup];
  auto most = hn::Set(d, kNone);
  bool has_nan = false;
  for (size_t first = 0; first < count; first += kLogitGroup) {
    const float* group = whole_group(logits, first, count, kNone, copy);
    for (size_t i = 0; i < kLogitGroup; i += hn::Lanes(d)) {
      const auto some = hn::LoadU(d, group + i);
      most = hn::Max(most, some);
      has_nan |= !hn::AllFalse(d, hn::IsNaN(some));
    }
  }
  const float largest = hn::GetLane(hn::MaxOfLanes(d, most));
  if (has_nan || !std::isfinite(largest)) return {0, largest, std::numeric_limits<double>::quiet_NaN()};
  double sums[kLogitGroup] = {};
  for (size_t first = 0; first < count; first += kLogitGroup) {
    const float* group = whole_group(logits, first, count, kNone, copy);
    for (size_t i = 0; i < kLogitGroup; i += hn::Lanes(d)) {
      const auto below = hn::Max(hn::Sub(hn::LoadU(d, group + i), hn::Set(d, largest)), hn::Set(d, kDeepestLogit));
      add_to_doubles(d, hn::Exp(d, below), sums + i);
    }
  }
  return {static_cast<size_t>(std::find(logits, logits + count, largest) - logits), largest,
          std::log(std::accumulate(sums, sums + kLogitGroup, 0.0))};
}

void narrow_logits(const float* logits, size_t count, float largest, uint16_t* out) {
  const hn::CappedTag<float, 16> d;
  const hn::Rebind<uint16_t, decltype(d)> d16;
  float copy[kLogitGroup];
  uint16_t narrow[kLogitGroup];
  for (size_t first = 0; first < count; first += kLogitGroup) {
    const float* group = whole_group(logits, first, count, largest, copy);
    for (size_t i = 0; i < kLogitGroup; i += hn::Lanes(d)) {
      const auto steps = hn::Mul(hn::Sub(hn::Set(d, largest), hn::LoadU(d, group + i)), hn::Set(d, kLogitSteps));
      hn::StoreU(hn::DemoteTo(d16, hn::NearestInt(hn::Min(steps, hn::Set(d, UINT16_MAX)))), d16, narrow + i);
    }
    std::copy_n(narrow, std::min(kLogitGroup, count - first), out + first);
  }
}

double kl_divergence(const uint16_t* reference, const float* logits, size_t count, const Softmax& softmax) {
  const hn::CappedTag<float, 16> d;
  const hn::Rebind<uint16_t, decltype(d)> d16;
  const hn::RebindToSigned<decltype(d)> d32;
  float logit_copy[kLogitGroup];
  uint16_t reference_copy[kLogitGroup];
  double masses[kLogitGroup] = {};
  double gaps[kLogitGroup] = {};
  for (size_t first = 0; first < count; first += kLogitGroup) {
    const float* group = whole_group(logits, first, count, softmax.largest, logit_copy);
    const uint16_t* kept = whole_group<uint16_t>(reference, first, count, UINT16_MAX, reference_copy);
    for (size_t i = 0; i < kLogitGroup; i += hn::Lanes(d)) {
      const auto steps = hn::ConvertTo(d, hn::PromoteTo(d32, hn::LoadU(d16, kept + i)));
      const auto wanted = hn::Mul(steps, hn::Set(d, -1 / kLogitSteps));
      // A token that the model rules out would make the sum infinite, however unlikely the reference finds it.
      const auto given = hn::Max(hn::Sub(hn::LoadU(d, group + i), hn::Set(d, softmax.largest)), hn::Set(d, -1000));
      const auto mass = hn::Exp(d, wanted);
      add_to_doubles(d, mass, masses + i);
      add_to_doubles(d, hn::Mul(mass, hn::Sub(wanted, given)), gaps + i);
    }
  }
  const double mass = std::accumulate(masses, masses + kLogitGroup, 0.0);
  return std::max(0.0, std::accumulate(gaps, gaps + kLogitGroup, 0.0) / mass - std::log(mass) + softmax.log_sum);
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(softmax_of);
HWY_EXPORT(narrow_logits);
HWY_EXPORT(kl_divergence);

Softmax softmax_of(std::span<const float> logits) {
  return HWY_DYNAMIC_DISPATCH(softmax_of)(logits.data(), logits.size());
}

void narrow_logits(std::span<const float> logits, const Softmax& softmax, uint16_t* out) {
  HWY_DYNAMIC_DISPATCH(narrow_logits)(logits.data(), logits.size(), softmax.largest, out);
}

double kl_divergence(const uint16_t* reference, std::span<const float> logits, const Softmax& softmax) {
  return HWY_DYNAMIC_DISPATCH(kl_divergence)(reference, logits.data(), logits.size(), softmax);
}

}  // namespace togguf::simd
#endif
