// Q4_0, Q4_1, Q5_0 and Q5_1. Without importance they round as ggml does, byte for byte.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/legacy.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/feedback/grid_coders-inl.h"
#include "quant/kernels/formats/pack-inl.h"
#include "quant/kernels/formats/unpack-inl.h"
#include "quant/kernels/search/fit-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// d, perhaps m, perhaps 32 fifth bits, then 32 nibbles.
template <TensorType kId, int kBits, Minimum kMinimum>
struct LegacyBlock {
  using Levels = EvenLevels<1 << kBits, kMinimum>;
  static constexpr bool kHasMinimum = Levels::kHasMinimum;
  static constexpr TensorType kType = kId;
  static constexpr size_t kWeights = 32;
  static constexpr size_t kFifthBits = kHasMinimum ? 4 : 2;
  static constexpr size_t kNibbles = kFifthBits + (kBits == 5 ? 4 : 0);
  static constexpr size_t kBytes = kNibbles + 16;
  static constexpr float kEmphasis = 0.3F;
  static constexpr Sweep kClips = kHasMinimum ? Sweep{.first = -0.6F, .stride = 0.33F, .count = 5}
                                              : Sweep{.first = -1.5F, .stride = 0.2F, .count = 14};
  static constexpr float kFedEmphasis = kEmphasis;
  static constexpr Sweep kFedClips = kClips;
  using Coder = SmallBlockCoder<LegacyBlock>;

  // Of equal candidates the first is kept, since their signs may differ.
  static HWY_INLINE Floats first_least(const Floats* weights) {
    Floats least = weights[0];
    for (size_t i = 1; i < kWeights; ++i) least = hn::IfThenElse(weights[i] < least, weights[i], least);
    return least;
  }

  static HWY_INLINE Floats first_of_magnitude(const Floats* weights, Floats magnitude) {
    Floats found = splat(0);
    for (size_t i = kWeights; i-- > 0;) found = hn::IfThenElse(hn::Abs(weights[i]) == magnitude, weights[i], found);
    return found + splat(0);
  }

  static HWY_INLINE SmallBlock round_plainly(const Batch& batch) {
    Floats weights[kWeights];
    batch.load_weights(0, kWeights, weights);
    const Range bounds = bounds_for<Levels>(range_of<kWeights>(weights));
    SmallBlock block;
    if constexpr (kHasMinimum) {
      block.m = hn::AllFalse(kF32, bounds.low == splat(0)) ? bounds.low : first_least(weights);
      block.d = (bounds.high - bounds.low) / splat(Levels::kTop);
    } else {
      block.m = splat(0);
      block.d = first_of_magnitude(weights, bounds.high) * splat(-1.0F / Levels::kZero);
    }
    // A d so small that its reciprocal overflows is stored as 0, and ggml then leaves every level at 0.
    const Floats reciprocal = hn::IfThenZeroElse(block.d == splat(0), splat(1) / block.d);
    const Mask finite = hn::IsFinite(reciprocal);
    const Floats inverse = hn::IfThenElseZero(finite, reciprocal);
    const Floats bias = hn::IfThenElseZero(finite, splat(Levels::kZero + 0.5F));
    const hn::ScalableTag<uint8_t> bytes;
    for (size_t i = 0; i < kWeights; i += 4) {
      Words four[4];
      for (size_t k = 0; k < 4; ++k) {
        const Floats raised = kHasMinimum ? weights[i + k] - block.m : weights[i + k];
        four[k] = round_to_low_bits(hn::Floor(raised * inverse + bias));
      }
      const auto levels = hn::BitCast(bytes, join_bytes(four[0], four[1], four[2], four[3]));
      block.qs[i / 4] = hn::BitCast(kU32, hn::Min(levels, hn::Set(bytes, Levels::kTop)));
    }
    return block;
  }

  static void encode(const Batch& batch) {
    store(batch.weighted ? search_small_block<Levels>(batch, kEmphasis, kClips) : round_plainly(batch), batch);
  }

  static HWY_INLINE void store(const SmallBlock& block, const Batch& batch) {
    store_field<kFifthBits>(kHasMinimum ? f16_pair(block.d, block.m) : f16_bits(block.d), batch.out, 0);
    if constexpr (kBits == 5) {
      Words fifth_bits = word(0);
      for (const Words& four : block.qs) {
        // The product lines up the four bytes' bits in the top nibble.
        const Words gathered = byte_bits<4, 1>(four) * word(0x10204080);
        fifth_bits = hn::OrAnd(hn::ShiftRight<4>(fifth_bits), gathered, word(0xF0000000));
      }
      store_field<4>(fifth_bits, batch.out, kFifthBits);
    }
    store_plane<kWeights, 16, 0, 4>(block.qs, batch.out, kNibbles);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block);
    const float m = kHasMinimum ? read_f16(block + 2) : -0.0F;
    for (size_t i = 0; i < kWeights; i += 16) {
      Run levels = read_plane<16, 4>(block + kNibbles, i);
      if constexpr (kBits == 5) {
        levels = levels | hn::IfThenElseZero(hn::LoadMaskBits(kRun, block + kFifthBits + i / 8), hn::Set(kRun, 16));
      }
      write_run(levels - hn::Set(kRun, Levels::kZero), d, out + i, m);
    }
  }
};

std::span<const Codec> codecs() {
  return feedback_codecs_of<
      LegacyBlock<TensorType::Q4_0, 4, Minimum::kNone>, LegacyBlock<TensorType::Q4_1, 4, Minimum::kStored>,
      LegacyBlock<TensorType::Q5_0, 5, Minimum::kNone>, LegacyBlock<TensorType::Q5_1, 5, Minimum::kStored>>();
}

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> legacy_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
