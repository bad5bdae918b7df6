// Decoding, 16 weights at a time: every format keeps runs of 16 levels in 16 bytes.

#include <bit>
#include <cstring>

#if defined(TOGGUF_QUANT_KERNELS_UNPACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_UNPACK_INL_H
#undef TOGGUF_QUANT_KERNELS_UNPACK_INL_H
#else
#define TOGGUF_QUANT_KERNELS_UNPACK_INL_H
#endif

#include "quant/kernels/batch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

inline constexpr hn::FixedTag<uint8_t, 16> kRun;
using Run = hn::Vec<hn::FixedTag<uint8_t, 16>>;

template <class T>
HWY_INLINE T read_field(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

HWY_INLINE float read_f16(const uint8_t* at) {
  const uint32_t bits = read_field<uint16_t>(at);
  const uint32_t magnitude = bits & 0x7FFF;
  const uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  const uint32_t widened = magnitude < 0x400 ? std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F)
                                             : (magnitude << 13) + (rebias << 23);
  return std::bit_cast<float>(widened | (bits & 0x8000) << 16);
}

// `width` bits of each of 16 bytes, from bit `shift` up.
HWY_INLINE Run read_bits(const uint8_t* at, size_t shift, int width) {
  const auto pairs = hn::BitCast(hn::FixedTag<uint16_t, 8>(), hn::LoadU(kRun, at));
  return hn::BitCast(kRun, hn::ShiftRightSame(pairs, static_cast<int>(shift))) & hn::Set(kRun, (1 << width) - 1);
}

// Of a plane that store_plane() wrote, the field of the 16 levels from `first` on.
template <size_t kRow, int kWidth>
HWY_INLINE Run read_plane(const uint8_t* plane, size_t first) {
  constexpr size_t kRowLevels = kRow * 8 / kWidth;
  return read_bits(plane + first / kRowLevels * kRow + first % kRow, first % kRowLevels / kRow * kWidth, kWidth);
}

// Twice the value of each 4-bit float.
HWY_INLINE Run doubled_e2m1(Run codes) {
  static constexpr int8_t kDoubled[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  return hn::TableLookupBytes(hn::BitCast(kRun, hn::LoadU(hn::FixedTag<int8_t, 16>(), kDoubled)), codes);
}

// out[i] = scale * levels[i] + offset, with the levels taken as signed. Adding -0 changes nothing, not even a -0.
HWY_INLINE void write_run(Run levels, float scale, float* out, float offset = -0.0F) {
  const hn::FixedTag<int8_t, 16> whole;
  const hn::Rebind<int8_t, hn::ScalableTag<float>> part;
  HWY_ALIGN int8_t bytes[16];
  hn::Store(hn::BitCast(whole, levels), whole, bytes);
  for (size_t i = 0; i < 16; i += kLanes) {
    const Floats values = hn::ConvertTo(kF32, hn::PromoteTo(kI32, hn::LoadU(part, bytes + i)));
    hn::StoreU(values * splat(scale) + splat(offset), kF32, out + i);
  }
}

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
