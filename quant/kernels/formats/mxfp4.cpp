// MXFP4: 4-bit floats under a power of two. Weights that were MXFP4 before keep their values.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/mxfp4.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/feedback/round_trip_coders-inl.h"
#include "quant/kernels/formats/pack-inl.h"
#include "quant/kernels/formats/unpack-inl.h"
#include "quant/kernels/search/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// Adding this to a magnitude rounds it to one bit of mantissa: to 0, 0.5, 1, 1.5, 2, 3, 4 or 6.
HWY_INLINE Floats e2m1_shifter(Floats magnitude) {
  return hn::Max(hn::And(magnitude, hn::BitCast(kF32, word(0x7F800000))), splat(1)) * splat(0x1p22F);
}

HWY_INLINE Floats nearest_e2m1(Floats magnitude) {
  const Floats capped = hn::Min(magnitude, splat(6));
  const Floats shifter = e2m1_shifter(capped);
  return capped + shifter - shifter;
}

// A sign bit over the magnitude's rank, in the low four bits.
HWY_INLINE Words e2m1_code(Floats value) {
  const Floats capped = hn::Min(hn::Abs(value), splat(6));
  const Floats shifter = e2m1_shifter(capped);
  const Words binades_above_one = hn::ShiftRight<23>(hn::BitCast(kU32, shifter)) - word(127 + 22);
  const Words rank = hn::BitCast(kU32, capped + shifter) + hn::ShiftLeft<1>(binades_above_one);
  return hn::OrAnd(rank, hn::ShiftRight<28>(hn::BitCast(kU32, value)), word(8));
}

// The scale's biased exponent, then 32 nibbles.
struct Mxfp4Block {
  static constexpr TensorType kType = TensorType::MXFP4;
  static constexpr size_t kWeights = 32;
  static constexpr size_t kBytes = 17;
  using Coder = SeparateUnitsCoder<Mxfp4Block>;

  // Importance relative to the block's greatest; no weight counts for nothing.
  static HWY_INLINE void load_shares(const Batch& batch, Floats* shares) {
    batch.load_importance(0, kWeights, shares);
    const Floats greatest = hn::Max(range_of<kWeights>(shares).high, splat(0x1p-120F));
    const Floats factor = splat(4) / greatest;
    for (size_t i = 0; i < kWeights; ++i) shares[i] = hn::MulAdd(shares[i], factor, splat(0x1p-14F));
  }

  // The finer scale puts the greatest magnitude in [4, 8) and may clip it to 6. The one twice as coarse never clips.
  static void encode(const Batch& batch) {
    Floats weights[kWeights];
    Floats shares[kWeights];
    batch.load_weights(0, kWeights, weights);
    if (batch.weighted) load_shares(batch, shares);
    const Range range = range_of<kWeights>(weights);
    const Floats greatest = hn::Max(hn::Max(range.high, hn::Neg(range.low)), splat(0x1p-125F));
    const Words fine_exponent = hn::ShiftRight<23>(hn::BitCast(kU32, greatest)) - word(2);
    const Floats fine_inverse = hn::BitCast(kF32, hn::ShiftLeft<23>(word(254) - fine_exponent));

    Floats saving = splat(0);
    for (size_t i = 0; i < kWeights; ++i) {
      const Floats magnitude = hn::Abs(weights[i]) * fine_inverse;
      const Floats fine = magnitude - nearest_e2m1(magnitude);
      const Floats coarse = hn::NegMulAdd(nearest_e2m1(magnitude * splat(0.5F)), splat(2), magnitude);
      const Floats difference = (fine - coarse) * (fine + coarse);
      saving = saving + (batch.weighted ? difference * shares[i] : difference);
    }
    const Mask coarser = saving > splat(0);
    const Floats inverse = hn::IfThenElse(coarser, fine_inverse * splat(0.5F), fine_inverse);

    Words codes[kWeights / 4];
    for (size_t i = 0; i < kWeights; i += 4) {
      codes[i / 4] = join_bytes(e2m1_code(weights[i] * inverse), e2m1_code(weights[i + 1] * inverse),
                                e2m1_code(weights[i + 2] * inverse), e2m1_code(weights[i + 3] * inverse));
    }
    store_field<1>(fine_exponent + word_if(coarser, 1), batch.out, 0);
    store_plane<kWeights, 16, 0, 4>(codes, batch.out, 1);
  }

  static void decode(const uint8_t* block, float* out) {
    const uint32_t exponent = block[0];
    const auto half_scale = std::bit_cast<float>(exponent < 2 ? 0x00200000U << exponent : (exponent - 1) << 23);
    for (size_t i = 0; i < kWeights; i += 16) {
      write_run(doubled_e2m1(read_plane<16, 4>(block + 1, i)), half_scale, out + i);
    }
  }
};

std::span<const Codec> codecs() { return feedback_codecs_of<Mxfp4Block>(); }

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> mxfp4_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
