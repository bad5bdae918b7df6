// TQ1_0 and TQ2_0: one F16 scale, and a digit for each weight that stands for -1, 0 or 1 times it.

#include <limits>

#include "quant/kernels/low_bit/formats.h"

#if defined(TOGGUF_QUANT_KERNELS_LOW_BIT_TERNARY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_LOW_BIT_TERNARY_INL_H
#undef TOGGUF_QUANT_KERNELS_LOW_BIT_TERNARY_INL_H
#else
#define TOGGUF_QUANT_KERNELS_LOW_BIT_TERNARY_INL_H
#endif

#include "quant/kernels/feedback/round_trip_coders-inl.h"
#include "quant/kernels/formats/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::low_bit::HWY_NAMESPACE {

using namespace quant::HWY_NAMESPACE;

class TernaryBlocks {
 public:
  // Without importance the largest weight is the scale, and the rest are rounded: the bytes of llama.cpp, and exact
  // for a model that was trained ternary.
  HWY_NOINLINE explicit TernaryBlocks(const Batch& batch) {
    batch.load_weights(0, kBlockWeights, weights_);
    Floats largest = splat(0);
    for (const Floats& weight : weights_) largest = hn::Max(largest, hn::Abs(weight));
    const Floats inverse = splat(1) / largest;
    inverse_ = hn::IfThenElseZero(inverse <= splat(std::numeric_limits<float>::max()), inverse);
    scale_ = largest;
    threshold_ = splat(0.5F);
    if (batch.weighted) fit(batch);
  }

  HWY_INLINE Words scale_bits() const { return f16_bits(scale_); }

  // The number whose digits in `base`, the highest first, are those of `count` weights `stride` apart.
  HWY_INLINE Floats number(float base, int first, int stride, int count) const {
    Floats sum = splat(0);
    for (int i = 0; i < count; ++i) {
      const Floats share = weights_[first + i * stride] * inverse_;
      const Floats digit = hn::IfThenElse(share >= threshold_, splat(2), splat(1));
      sum = hn::MulAdd(sum, splat(base), hn::IfThenZeroElse(share <= hn::Neg(threshold_), digit));
    }
    return sum;
  }

 private:
  // Tries lower thresholds too, each with its least-squares scale.
  void fit(const Batch& batch) {
    Floats importance[kBlockWeights], greatest = splat(std::numeric_limits<float>::min());
    batch.load_importance(0, kBlockWeights, importance);
    for (const Floats& value : importance) greatest = hn::Max(greatest, value);
    const Floats per_greatest = splat(1) / greatest;

    constexpr float kThresholds[] = {0.5F, 0.33F, 0.22F, 0.15F, 0.1F, 0.05F};
    constexpr size_t kTries = std::size(kThresholds);
    Floats correlation[kTries], energy[kTries];
    for (size_t t = 0; t < kTries; ++t) correlation[t] = energy[t] = splat(0);
    for (size_t i = 0; i < kBlockWeights; ++i) {
      const Floats share = hn::Abs(weights_[i] * inverse_);
      const Floats weight = hn::Max(importance[i] * per_greatest, splat(kLeastImportance));
      for (size_t t = 0; t < kTries; ++t) {
        const Floats kept = hn::IfThenElseZero(share >= splat(kThresholds[t]), weight);
        correlation[t] = hn::MulAdd(kept, share, correlation[t]);
        energy[t] += kept;
      }
    }
    Floats best_gain = splat(0), best_scale = splat(0);
    for (size_t t = 0; t < kTries; ++t) {
      const Floats scale = correlation[t] / hn::Max(energy[t], splat(kLeastImportance));
      const Mask better = scale * correlation[t] > best_gain;
      best_gain = hn::Max(best_gain, scale * correlation[t]);
      best_scale = hn::IfThenElse(better, scale, best_scale);
      threshold_ = hn::IfThenElse(better, splat(kThresholds[t]), threshold_);
    }
    scale_ *= best_scale;
  }

  Floats weights_[kBlockWeights];
  Floats inverse_;    // of the largest weight
  Floats threshold_;  // weights below this share of the largest become zero
  Floats scale_;
};

// Four bytes, each the integer nearest to byte_at(its place in the block).
template <class ByteAt>
HWY_INLINE Words four_bytes(int first, const ByteAt& byte_at) {
  return join_bytes(round_to_low_bits(byte_at(first)), round_to_low_bits(byte_at(first + 1)),
                    round_to_low_bits(byte_at(first + 2)), round_to_low_bits(byte_at(first + 3)));
}

// A byte is a fraction of 256, rounded up, whose first five digits in base 3 belong to five weights. Bytes 0 to 31
// hold weights 32 apart, the next 16 hold weights 16 apart, and the last 4 hold only four weights, 4 apart.
struct Tq1Block {
  static constexpr TensorType kType = TensorType::TQ1_0;
  static constexpr size_t kWeights = kBlockWeights;
  static constexpr size_t kBytes = 54;
  using Coder = SignsCoder<Tq1Block, /*kHasZero=*/true>;

  static void encode(const Batch& batch) {
    const TernaryBlocks blocks(batch);
    Words words[13];
    for (int i = 0; i < 13; ++i) {
      const int first = i < 8 ? 0 : i < 12 ? 160 - 32 : 240 - 48;
      const int stride = i < 8 ? 32 : i < 12 ? 16 : 4;
      words[i] = four_bytes(4 * i, [&](int byte) HWY_ATTR {
        const Floats number = blocks.number(3, first + byte, stride, i < 12 ? 5 : 4);
        // Fractions are multiples of 1/243, so adding a little under a half makes rounding go up.
        return hn::MulAdd(number, splat(i < 12 ? 256.0F / 243 : 256.0F / 81), splat(0.498F));
      });
    }
    store_transposed(words, 12, batch.out, 0);
    store_field<4>(words[12], batch.out, 48);
    store_field<2>(blocks.scale_bits(), batch.out, 52);
  }

  static void decode(const uint8_t* block, float* out) {
    const float scale = read_f16(block + 52);
    for (size_t run = 0; run < 3; ++run) {
      Run fractions = hn::LoadU(kRun, block + 16 * run);
      for (size_t digit = 0; digit < 5; ++digit, fractions = fractions + fractions + fractions) {
        write_run(first_digits(fractions), scale, out + (run < 2 ? 32 * digit + 16 * run : 160 + 16 * digit));
      }
    }
    uint8_t last[16];
    for (size_t i = 0; i < 16; ++i) last[i] = static_cast<uint8_t>(i < 4 ? block[48 + i] : 3 * last[i - 4]);
    write_run(first_digits(hn::LoadU(kRun, last)), scale, out + 240);
  }

 private:
  // As -1, 0 and 1. A true comparison is -1.
  static HWY_INLINE Run first_digits(Run fractions) {
    return hn::VecFromMask(kRun, fractions < hn::Set(kRun, 86)) - hn::VecFromMask(kRun, fractions > hn::Set(kRun, 170));
  }
};

// Each half of a block takes 32 bytes, and a byte holds weights 32 apart, two bits each from the lowest.
struct Tq2Block {
  static constexpr TensorType kType = TensorType::TQ2_0;
  static constexpr size_t kWeights = kBlockWeights;
  static constexpr size_t kBytes = 66;
  using Coder = SignsCoder<Tq2Block, /*kHasZero=*/true>;

  static void encode(const Batch& batch) {
    const TernaryBlocks blocks(batch);
    Words words[16];
    for (int i = 0; i < 16; ++i) {
      words[i] = four_bytes(
          4 * i, [&](int byte) HWY_ATTR { return blocks.number(4, byte / 32 * 128 + byte % 32 + 96, -32, 4); });
    }
    store_transposed(words, 16, batch.out, 0);
    store_field<2>(blocks.scale_bits(), batch.out, 64);
  }

  static void decode(const uint8_t* block, float* out) {
    const float scale = read_f16(block + 64);
    for (size_t i = 0; i < kWeights; i += 16) {
      write_run(read_bits(block + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2) - hn::Set(kRun, 1), scale, out + i);
    }
  }
};

}  // namespace togguf::quant::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
