// NVFP4: 4-bit floats under an FP8 scale for each 16. Byte for byte as ggml rounds it. Importance is ignored.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/nvfp4.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/feedback/round_trip_coders-inl.h"
#include "quant/kernels/formats/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// An E4M3 without a sign.
struct Ue4m3 {
  Words code;
  Floats value;
};

// ggml's rounding: ties go up, a subnormal never rounds up to a normal, and all from 248 on becomes 448.
HWY_INLINE Ue4m3 round_to_ue4m3(Floats value) {
  constexpr uint32_t kRebias = (127 - 7) << 3;
  const Floats subnormal = hn::Min(hn::Floor(value * splat(512) + splat(0.5F)), splat(7));
  const Floats capped = hn::IfThenElse(value < splat(248), value, splat(448));
  const Words normal = hn::ShiftRight<20>(hn::BitCast(kU32, capped) + word(1U << 19));
  const Mask small = value < splat(0x1p-6F);
  return {.code = hn::IfThenElse(hn::RebindMask(kU32, small), round_to_low_bits(subnormal) & word(7),
                                 normal - word(kRebias)),
          .value = hn::IfThenElse(small, subnormal * splat(0x1p-9F), hn::BitCast(kF32, hn::ShiftLeft<20>(normal)))};
}

// ggml ignores the top bit, but takes 0x7F, the NaN, for 0.
HWY_INLINE float read_ue4m3(uint32_t code) {
  if (code == 0x7F) return 0;
  const uint32_t bits = code & 0x7F;
  return bits < 8 ? static_cast<float>(bits) * 0x1p-9F : std::bit_cast<float>((bits << 20) + ((127 - 7) << 23));
}

// Rounds to 0, 0.5, 1, 1.5, 2, 3, 4 or 6 times a scale, with ties toward 0. The midpoints are exact in a float.
class E2m1Rounder {
 public:
  HWY_INLINE explicit E2m1Rounder(Floats scale) {
    constexpr float kMidpoints[] = {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5};
    const Floats unless_zero = hn::IfThenElse(scale == splat(0), hn::Inf(kF32), scale);
    for (size_t i = 0; i < 7; ++i) midpoints_[i] = unless_zero * splat(kMidpoints[i]);
  }

  // A sign bit over the magnitude's rank, which a binary search finds. 0 has no sign.
  HWY_INLINE Words code(Floats weight) const {
    const Floats magnitude = hn::Abs(weight);
    const Mask four = magnitude > midpoints_[3];
    const Mask two = magnitude > hn::IfThenElse(four, midpoints_[5], midpoints_[1]);
    const Mask one = magnitude > hn::IfThenElse(two, hn::IfThenElse(four, midpoints_[6], midpoints_[2]),
                                                hn::IfThenElse(four, midpoints_[4], midpoints_[0]));
    return (word_if(hn::Neg(weight) > midpoints_[0], 8) | word_if(four, 4)) | (word_if(two, 2) | word_if(one, 1));
  }

 private:
  Floats midpoints_[7];
};

// Four scales, then 8 bytes for each: byte i holds weights i and i + 8.
struct Nvfp4Block {
  static constexpr TensorType kType = TensorType::NVFP4;
  static constexpr size_t kWeights = 64;
  static constexpr size_t kBytes = 36;
  using Coder = SeparateUnitsCoder<Nvfp4Block>;

  static void encode(const Batch& batch) {
    Words scales[4];
    Words qs[8];
    for (size_t group = 0; group < 4; ++group) {
      Floats weights[16];
      batch.load_weights(16 * group, 16, weights);
      const Ue4m3 scale = round_to_ue4m3(greatest_magnitude<16>(weights) / splat(6));
      scales[group] = scale.code;
      const E2m1Rounder rounder(scale.value);
      Words bytes[8];
      for (size_t i = 0; i < 8; ++i)
        bytes[i] = rounder.code(weights[i]) | hn::ShiftLeft<4>(rounder.code(weights[i + 8]));
      qs[2 * group] = join_bytes(bytes[0], bytes[1], bytes[2], bytes[3]);
      qs[2 * group + 1] = join_bytes(bytes[4], bytes[5], bytes[6], bytes[7]);
    }
    store_field<4>(join_bytes(scales[0], scales[1], scales[2], scales[3]), batch.out, 0);
    store_transposed(qs, 8, batch.out, 4);
  }

  static void decode(const uint8_t* block, float* out) {
    const hn::FixedTag<uint8_t, 8> half;
    for (size_t group = 0; group < 4; ++group) {
      const auto bytes = hn::LoadU(half, block + 4 + 8 * group);
      const Run codes = hn::Combine(kRun, hn::ShiftRight<4>(bytes), bytes & hn::Set(half, 15));
      write_run(doubled_e2m1(codes), 0.5F * read_ue4m3(block[group]), out + 16 * group);
    }
  }
};

std::span<const Codec> codecs() { return feedback_codecs_of<Nvfp4Block>(); }

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> nvfp4_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
