// One block a lane. A batch of blocks is transposed on the way in and out, and everything between is lane-wise, so
// a block gets the same bytes at any vector width and among any neighbours.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "quant/codec.h"

#if defined(TOGGUF_QUANT_KERNELS_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_LANES_INL_H
#undef TOGGUF_QUANT_KERNELS_LANES_INL_H
#else
#define TOGGUF_QUANT_KERNELS_LANES_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;
using Mask = hn::Mask<hn::ScalableTag<float>>;
inline constexpr size_t kLanes = hn::MaxLanes(kF32);

template <class T>
using PerLane = std::array<T, kLanes>;

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }
HWY_INLINE Words word(uint32_t value) { return hn::Set(kU32, value); }
HWY_INLINE Floats clamp(Floats value, float low, float high) { return hn::Clamp(value, splat(low), splat(high)); }

HWY_INLINE Words word_if(Mask condition, uint32_t bits) {
  return hn::IfThenElseZero(hn::RebindMask(kU32, condition), word(bits));
}

template <size_t kCount>
HWY_INLINE Floats greatest_magnitude(const Floats* values) {
  Floats greatest[4] = {splat(0), splat(0), splat(0), splat(0)};
  for (size_t i = 0; i < kCount; i += 4) {
    for (size_t k = 0; k < 4; ++k) greatest[k] = hn::Max(greatest[k], hn::Abs(values[i + k]));
  }
  return hn::Max(hn::Max(greatest[0], greatest[1]), hn::Max(greatest[2], greatest[3]));
}

// Rounds to nearest, ties to even, and leaves the integer in the low 22 bits, under bits that mean nothing.
HWY_INLINE Words round_to_low_bits(Floats value) { return hn::BitCast(kU32, value + splat(0x1.8p23F)); }

// The low byte of each word, the first lowest.
HWY_INLINE Words join_bytes(Words a, Words b, Words c, Words d) {
  const hn::ScalableTag<uint16_t> halves;
  const auto even = hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<16>(c)), hn::BitCast(halves, a));
  const auto odd = hn::OddEven(hn::BitCast(halves, hn::ShiftLeft<16>(d)), hn::BitCast(halves, b));
  return hn::BitCast(kU32, hn::OrAnd(hn::ShiftLeft<8>(odd), even, hn::Set(halves, 0xFF)));
}

// The nearest value that F16 holds, ties to even, saturating. Highway's own conversion truncates on some targets.
HWY_INLINE Floats round_to_f16(Floats value) {
  const Floats magnitude = hn::Min(hn::Abs(value), splat(kLargestWeight));
  const Floats binade = hn::Max(hn::And(magnitude, hn::BitCast(kF32, word(0x7F800000))), splat(0x1p-14F));
  const Floats shifter = binade * splat(0x1p13F);  // its last bit is worth F16's last bit
  return hn::CopySignToAbs(magnitude + shifter - shifter, value);
}

// The F16 encoding of round_to_f16(value).
HWY_INLINE Words f16_bits(Floats value) {
  const Floats magnitude = hn::Abs(round_to_f16(value));
  const Words normal = hn::ShiftRight<13>(hn::BitCast(kU32, magnitude)) - word((127 - 15) << 10);
  const Words subnormal = hn::BitCast(kU32, magnitude + splat(0.5F)) & word(0x3FF);
  const Words sign = hn::ShiftRight<16>(hn::BitCast(kU32, value)) & word(0x8000);
  return sign | hn::IfThenElse(hn::RebindMask(kU32, magnitude < splat(0x1p-14F)), subnormal, normal);
}

// Transposes the 4 x 4 words in each 128 bits.
HWY_INLINE void transpose_quads(Words* quads) {
  const hn::ScalableTag<uint64_t> pairs;
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(kU32, quads[0], quads[1]));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(kU32, quads[2], quads[3]));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(kU32, quads[0], quads[1]));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(kU32, quads[2], quads[3]));
  quads[0] = hn::BitCast(kU32, hn::InterleaveLower(pairs, low01, low23));
  quads[1] = hn::BitCast(kU32, hn::InterleaveUpper(pairs, low01, low23));
  quads[2] = hn::BitCast(kU32, hn::InterleaveLower(pairs, high01, high23));
  quads[3] = hn::BitCast(kU32, hn::InterleaveUpper(pairs, high01, high23));
}

// 128 bits from each of sources[0], sources[4], sources[8] and so on.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const uint8_t* const* sources, size_t offset) {
  constexpr size_t kHalf = hn::MaxLanes(Tag()) / 2;
  if constexpr (kHalf < 16) {
    return hn::LoadU(tag, sources[0] + offset);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_quads(half, sources + kHalf / 4, offset), load_quads(half, sources, offset));
  }
}

template <class Tag>
HWY_INLINE void store_quads(Tag /*tag*/, hn::Vec<Tag> bytes, uint8_t* const* targets, size_t offset) {
  constexpr size_t kHalf = hn::MaxLanes(Tag()) / 2;
  if constexpr (kHalf < 16) {
    hn::StoreU(bytes, Tag(), targets[0] + offset);
  } else {
    const hn::Half<Tag> half;
    store_quads(half, hn::LowerHalf(half, bytes), targets, offset);
    store_quads(half, hn::UpperHalf(half, bytes), targets + kHalf / 4, offset);
  }
}

// Lane l of words[i] becomes the word at sources[l] + offset + 4 * i, for i up to 3.
HWY_INLINE void load_transposed(const PerLane<const uint8_t*>& sources, size_t offset, Words* words) {
  const hn::ScalableTag<uint8_t> bytes;
  for (size_t k = 0; k < 4; ++k) words[k] = hn::BitCast(kU32, load_quads(bytes, &sources[k], offset));
  transpose_quads(words);
}

// Lane l of words[i] goes to targets[l] + offset + 4 * i. `count` is a multiple of 4.
HWY_INLINE void store_transposed(const Words* words, size_t count, const PerLane<uint8_t*>& targets, size_t offset) {
  const hn::ScalableTag<uint8_t> bytes;
  for (size_t i = 0; i < count; i += 4) {
    Words quads[4] = {words[i], words[i + 1], words[i + 2], words[i + 3]};
    transpose_quads(quads);
    for (size_t k = 0; k < 4; ++k) store_quads(bytes, hn::BitCast(bytes, quads[k]), &targets[k], offset + 4 * i);
  }
}

// The low kBytes of lane l go to targets[l] + offset.
template <size_t kBytes>
HWY_INLINE void store_field(Words field, const PerLane<uint8_t*>& targets, size_t offset) {
  HWY_ALIGN uint32_t lanes[kLanes];
  hn::Store(field, kU32, lanes);
  for (size_t lane = 0; lane < kLanes; ++lane) hwy::CopyBytes<kBytes>(&lanes[lane], targets[lane] + offset);
}

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
