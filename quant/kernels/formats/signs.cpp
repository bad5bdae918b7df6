// Q1_0 and Q2_0, for models trained to have only signs, or signs and zeros. Byte for byte as ggml rounds them.
// Importance is ignored.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/signs.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/feedback/round_trip_coders-inl.h"
#include "quant/kernels/formats/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// For 16 weights of kWidth bits each, packed from the lowest bit of `qs` up: whether each has its bit kBit set.
template <int kWidth, int kBit>
HWY_INLINE auto run_has_bit(const uint8_t* qs) {
  alignas(16) static constexpr auto kByteOf = [] {
    std::array<uint8_t, 16> bytes{};
    for (int i = 0; i < 16; ++i) bytes[i] = static_cast<uint8_t>(i * kWidth / 8);
    return bytes;
  }();
  alignas(16) static constexpr auto kBitOf = [] {
    std::array<uint8_t, 16> bits{};
    for (int i = 0; i < 16; ++i) bits[i] = static_cast<uint8_t>(1 << (i * kWidth % 8 + kBit));
    return bits;
  }();
  const uint32_t packed = read_field<hwy::UnsignedFromSize<2 * kWidth>>(qs);
  const Run repeated = hn::BitCast(kRun, hn::Set(hn::FixedTag<uint32_t, 4>(), packed));
  return hn::TestBit(hn::TableLookupBytes(repeated, hn::Load(kRun, kByteOf.data())), hn::Load(kRun, kBitOf.data()));
}

// d, the mean magnitude, then a bit for each weight: set for +d, clear for -d.
struct Q1Block {
  static constexpr TensorType kType = TensorType::Q1_0;
  static constexpr size_t kWeights = 128;
  static constexpr size_t kBytes = 18;
  using Coder = SignsCoder<Q1Block, /*kHasZero=*/false>;

  static HWY_INLINE void encode(const Batch& batch) {
    Floats sum = splat(0);  // in ggml's order, for its last bit
    Words qs[4];
    for (size_t part = 0; part < 4; ++part) {
      Floats weights[32];
      batch.load_weights(32 * part, 32, weights);
      qs[part] = word(0);
      for (size_t i = 0; i < 32; ++i) {
        sum += hn::Abs(weights[i]);
        qs[part] = qs[part] | word_if(weights[i] >= splat(0), 1U << i);
      }
    }
    store_field<2>(f16_bits(sum * splat(1.0F / kWeights)), batch.out, 0);
    store_transposed(qs, 4, batch.out, 2);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block);
    for (size_t i = 0; i < kWeights; i += 16) {
      write_run(hn::IfThenElse(run_has_bit<1, 0>(block + 2 + i / 8), hn::Set(kRun, 1), hn::Set(kRun, 0xFF)), d,
                out + i);
    }
  }
};

// d, the greatest magnitude, then two bits for each weight: -d, 0, d or 2d. Rounding never gives the last.
struct Q2Block {
  static constexpr TensorType kType = TensorType::Q2_0;
  static constexpr size_t kWeights = 64;
  static constexpr size_t kBytes = 18;
  using Coder = SignsCoder<Q2Block, /*kHasZero=*/true>;

  static HWY_INLINE void encode(const Batch& batch) {
    Floats weights[kWeights];
    batch.load_weights(0, kWeights, weights);
    const Floats d = greatest_magnitude<kWeights>(weights);
    const Floats inverse = hn::IfThenZeroElse(d == splat(0), splat(1) / d);
    // A d so small that its reciprocal overflows is stored as 0, and ggml then leaves every bit clear.
    const Words kept = word_if(hn::IsFinite(inverse), ~0U);
    Words qs[4];
    for (size_t part = 0; part < 4; ++part) {
      Words packed = word(0);
      for (size_t i = 0; i < 16; ++i) {
        const Floats scaled = weights[16 * part + i] * inverse;
        packed += word_if(scaled > splat(-0.5F), 1U << 2 * i) + word_if(scaled >= splat(0.5F), 1U << 2 * i);
      }
      qs[part] = packed & kept;
    }
    store_field<2>(f16_bits(d), batch.out, 0);
    store_transposed(qs, 4, batch.out, 2);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block);
    for (size_t i = 0; i < kWeights; i += 16) {
      const uint8_t* qs = block + 2 + i / 4;
      const Run low_less_one = hn::IfThenZeroElse(run_has_bit<2, 0>(qs), hn::Set(kRun, 0xFF));
      write_run(low_less_one + hn::IfThenElseZero(run_has_bit<2, 1>(qs), hn::Set(kRun, 2)), d, out + i);
    }
  }
};

std::span<const Codec> codecs() { return feedback_codecs_of<Q1Block, Q2Block>(); }

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> signs_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
