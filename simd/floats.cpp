#include "simd/floats.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/floats.cpp"
#include <hwy/foreach_target.h>

#include "simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

using Floats = hn::ScalableTag<float>;
using OneFloat = hn::CappedTag<float, 1>;
constexpr size_t kLanes = hn::MaxLanes(Floats());
// The source comes straight from the disk, so none of it is in a cache.
constexpr size_t kPrefetchBytes = 2048;
constexpr size_t kLineWeights = 32;

void widen_bf16(const std::byte* in, size_t count, float* out) {
  size_t i = 0;
  for (; i + kLineWeights <= count; i += kLineWeights) {
    __builtin_prefetch(in + 2 * i + kPrefetchBytes);
    for (size_t j = i; j < i + kLineWeights; j += kLanes)
      hn::StoreU(load_bf16(Floats(), in + 2 * j), Floats(), out + j);
  }
  for (; i < count; ++i) hn::StoreU(load_bf16(OneFloat(), in + 2 * i), OneFloat(), out + i);
}

void widen_f16(const std::byte* in, size_t count, float* out) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) hn::StoreU(load_f16(Floats(), in + 2 * i), Floats(), out + i);
  for (; i < count; ++i) hn::StoreU(load_f16(OneFloat(), in + 2 * i), OneFloat(), out + i);
}

void narrow_to_bf16(const float* in, size_t count, std::byte* out) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_bytes(to_bf16(Floats(), hn::LoadU(Floats(), in + i)), out + 2 * i);
  for (; i < count; ++i) store_bytes(to_bf16(OneFloat(), hn::LoadU(OneFloat(), in + i)), out + 2 * i);
}

void narrow_to_f16(const float* in, size_t count, std::byte* out) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_bytes(to_f16(Floats(), hn::LoadU(Floats(), in + i)), out + 2 * i);
  for (; i < count; ++i) store_bytes(to_f16(OneFloat(), hn::LoadU(OneFloat(), in + i)), out + 2 * i);
}

// Without their signs, floats order as their bits do, and NaNs come above infinity.
float largest_magnitude(const float* values, size_t count) {
  const hn::RebindToSigned<Floats> di;
  auto even = hn::Zero(di);
  auto odd = hn::Zero(di);
  size_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    even = hn::Max(even, hn::BitCast(di, hn::Abs(hn::LoadU(Floats(), values + i))));
    odd = hn::Max(odd, hn::BitCast(di, hn::Abs(hn::LoadU(Floats(), values + i + kLanes))));
  }
  int32_t largest = hn::GetLane(hn::MaxOfLanes(di, hn::Max(even, odd)));
  for (; i < count; ++i) largest = std::max(largest, std::bit_cast<int32_t>(values[i]) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(widen_bf16);
HWY_EXPORT(widen_f16);
HWY_EXPORT(narrow_to_bf16);
HWY_EXPORT(narrow_to_f16);
HWY_EXPORT(largest_magnitude);

void widen_bf16(const std::byte* in, size_t count, float* out) { HWY_DYNAMIC_DISPATCH(widen_bf16)(in, count, out); }
void widen_f16(const std::byte* in, size_t count, float* out) { HWY_DYNAMIC_DISPATCH(widen_f16)(in, count, out); }

void narrow_to_bf16(const float* in, size_t count, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(narrow_to_bf16)(in, count, out);
}

void narrow_to_f16(const float* in, size_t count, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(narrow_to_f16)(in, count, out);
}

float largest_magnitude(const float* values, size_t count) {
  return HWY_DYNAMIC_DISPATCH(largest_magnitude)(values, count);
}

}  // namespace togguf::simd
#endif
