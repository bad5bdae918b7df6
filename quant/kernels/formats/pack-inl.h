// Packs levels and scales, which searches leave a byte each, four to a word.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_PACK_INL_H
#undef TOGGUF_QUANT_KERNELS_PACK_INL_H
#else
#define TOGGUF_QUANT_KERNELS_PACK_INL_H
#endif

#include "quant/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// kWidth bits of each byte, from bit kShift up.
template <int kShift, int kWidth>
HWY_INLINE Words byte_bits(Words bytes) {
  return hn::ShiftRight<kShift>(bytes) & word(((1U << kWidth) - 1) * 0x01010101U);
}

// Fills each byte, low bits first, with byte_bits() of bytes[0], bytes[stride], bytes[2 * stride] and so on.
template <int kShift, int kWidth>
HWY_INLINE Words stack_bits(const Words* bytes, size_t stride) {
  Words stacked = byte_bits<kShift, kWidth>(bytes[(8 / kWidth - 1) * stride]);
  for (size_t part = 8 / kWidth - 1; part-- > 0;) {
    stacked = hn::ShiftLeft<kWidth>(stacked) | byte_bits<kShift, kWidth>(bytes[part * stride]);
  }
  return stacked;
}

// Stores a bit field of kLevels levels. Each kRow bytes hold 8 / kWidth consecutive runs of kRow levels.
template <size_t kLevels, size_t kRow, int kShift, int kWidth>
HWY_INLINE void store_plane(const Words* levels, const PerLane<uint8_t*>& out, size_t offset) {
  constexpr size_t kRowWords = kRow / 4;
  for (size_t row = 0; row < kLevels * kWidth / 8 / kRow; ++row) {
    const Words* first = levels + row * kRowWords * 8 / kWidth;
    for (size_t i = 0; i < kRowWords; i += 4) {
      Words packed[4];
      for (size_t k = 0; k < 4; ++k) packed[k] = stack_bits<kShift, kWidth>(first + i + k, kRowWords);
      store_transposed(packed, 4, out, offset + row * kRow + 4 * i);
    }
  }
}

// Four whole numbers plus `bias`, a byte each.
HWY_INLINE Words bytes_of(const Floats* values, float bias = 0) {
  return join_bytes(round_to_low_bits(values[0] + splat(bias)), round_to_low_bits(values[1] + splat(bias)),
                    round_to_low_bits(values[2] + splat(bias)), round_to_low_bits(values[3] + splat(bias)));
}

HWY_INLINE Words f16_pair(Floats first, Floats second) { return f16_bits(first) | hn::ShiftLeft<16>(f16_bits(second)); }

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
