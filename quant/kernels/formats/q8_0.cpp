// Q8_0, byte for byte as ggml rounds it. Importance is ignored.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/q8_0.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/formats/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// d, then 32 signed bytes.
struct Q8Block {
  static constexpr TensorType kType = TensorType::Q8_0;
  static constexpr size_t kWeights = 32;
  static constexpr size_t kBytes = 34;

  // Inlined, so that its loads are compiled for one kind of source.
  static HWY_INLINE void encode(const Batch& batch) {
    Floats weights[kWeights];
    batch.load_weights(0, kWeights, weights);
    const Floats d = greatest_magnitude<kWeights>(weights) / splat(127);
    const Floats reciprocal = splat(1) / d;
    const Floats inverse = hn::IfThenElseZero(hn::IsFinite(reciprocal), reciprocal);

    // Ties go away from zero. A tie's last bit is clear, so setting that bit moves ties outward and makes no new one.
    const Floats last_bit = hn::BitCast(kF32, word(1));
    Words qs[kWeights / 4];
    for (size_t i = 0; i < kWeights; i += 4) {
      Words four[4];
      for (size_t k = 0; k < 4; ++k) four[k] = round_to_low_bits(hn::Or(weights[i + k] * inverse, last_bit));
      qs[i / 4] = join_bytes(four[0], four[1], four[2], four[3]);
    }
    store_field<2>(f16_bits(d), batch.out, 0);
    store_transposed(qs, kWeights / 4, batch.out, 2);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block);
    for (size_t i = 0; i < kWeights; i += 16) write_run(hn::LoadU(kRun, block + 2 + i), d, out + i);
  }
};

std::span<const Codec> codecs() { return codecs_of<Q8Block>(); }

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> q8_0_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
