// IQ4_NL and IQ4_XS, whose 16 levels lie closer together near 0.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/iq4.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/feedback/grid_coders-inl.h"
#include "quant/kernels/formats/pack-inl.h"
#include "quant/kernels/formats/unpack-inl.h"
#include "quant/kernels/search/super_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// See EvenLevels. The format's levels are -127, -104 ... 113 steps.
struct Iq4Levels {
  static constexpr bool kHasMinimum = false;
  static constexpr bool kLopsided = true;
  static constexpr int kPerStep = 32;
  static constexpr int kTop = 240;
  static constexpr int kZero = 127;
  alignas(16) static constexpr uint8_t kHeights[16] = {0,   23,  44,  62,  78,  92,  105, 117,
                                                       128, 140, 152, 165, 180, 196, 216, 240};

  // A level's high byte is 0, and so is what that looks up.
  static HWY_INLINE Shorts height(Shorts level) {
    const hn::ScalableTag<uint8_t> bytes;
    return hn::BitCast(kI16, hn::TableLookupBytes(hn::LoadDup128(bytes, kHeights), hn::BitCast(bytes, level)));
  }

  // Cut into cells 14 steps wide from 16.75 up, the line has the boundary of levels n and n + 1 in cell n, and no
  // other.
  static HWY_INLINE Shorts nearest_level(Shorts position) {
    const Shorts inside = hn::Clamp(position, shorts(17 * kPerStep), shorts(220 * kPerStep));
    const Shorts cell = hn::MulHigh(inside - shorts(67 * kPerStep / 4), shorts(65536 / (14 * kPerStep)));
    const Shorts boundary = hn::ShiftLeft<4>(height(cell) + height(cell + shorts(1)));
    return cell - hn::VecFromMask(kI16, position > boundary);
  }
  static HWY_INLINE Shorts nearest_position(Shorts position) {
    return hn::ShiftLeft<5>(height(nearest_level(position)));
  }
};

HWY_INLINE void decode_iq4_group(const uint8_t* nibbles, float step, float* out) {
  const Run values = hn::Load(kRun, Iq4Levels::kHeights) - hn::Set(kRun, Iq4Levels::kZero);
  for (size_t i = 0; i < 32; i += 16)
    write_run(hn::TableLookupBytes(values, read_plane<16, 4>(nibbles, i)), step, out + i);
}

// d, then 32 nibbles.
struct Iq4NlBlock {
  using Levels = Iq4Levels;
  static constexpr TensorType kType = TensorType::IQ4_NL;
  static constexpr size_t kWeights = 32;
  static constexpr size_t kBytes = 18;
  // Clips are in steps, of which 11 to 24 lie between two levels.
  static constexpr Sweep kPlain{.first = -6, .stride = 8, .count = 3};
  static constexpr Sweep kWeighted{.first = -13, .stride = 6, .count = 6};
  static constexpr float kPlainEmphasis = 0.7F;
  static constexpr float kWeightedEmphasis = 0.4F;
  static constexpr float kFedEmphasis = kWeightedEmphasis;
  static constexpr Sweep kFedClips = kWeighted;
  using Coder = SmallBlockCoder<Iq4NlBlock>;

  static void encode(const Batch& batch) {
    const SmallBlock block = search_small_block<Iq4Levels>(batch, batch.weighted ? kWeightedEmphasis : kPlainEmphasis,
                                                           batch.weighted ? kWeighted : kPlain);
    store(block, batch);
  }

  static HWY_INLINE void store(const SmallBlock& block, const Batch& batch) {
    store_field<2>(f16_bits(block.d), batch.out, 0);
    store_plane<kWeights, 16, 0, 4>(block.qs, batch.out, 2);
  }

  static void decode(const uint8_t* block, float* out) { decode_iq4_group(block + 2, read_f16(block), out); }
};

// d, the top two bits of 8 scales biased by 32, their low nibbles, then each group's 32 nibbles.
struct Iq4XsBlock {
  using Levels = Iq4Levels;
  static constexpr TensorType kType = TensorType::IQ4_XS;
  static constexpr size_t kWeights = 256;
  static constexpr size_t kBytes = 136;
  static constexpr size_t kGroupSize = 32;
  static constexpr int kLimit = 31;
  static constexpr Effort kPlain{.measure = Measure::kSquares,
                                 .emphasis = 0.9F,
                                 .clips = {.first = -4, .stride = 10, .count = 2},
                                 .top_scale = 31,
                                 .scales = {.first = -0.5F, .stride = 1, .count = 2}};
  static constexpr Effort kWeighted{.measure = Measure::kSquares,
                                    .emphasis = 0.4F,
                                    .clips = {.first = -10, .stride = 7, .count = 4},
                                    .top_scale = 31,
                                    .scales = {.first = -0.5F, .stride = 1, .count = 2}};
  static constexpr Effort kFed = kWeighted;
  using Coder = SuperBlockCoder<Iq4XsBlock>;

  static void encode(const Batch& batch) {
    SuperBlock<kGroupSize> block;
    search_super_block<Iq4XsBlock>(batch, block);
    store(block, batch);
  }

  static HWY_INLINE void store(const SuperBlock<kGroupSize>& block, const Batch& batch) {
    Words top_bits = word(0);
    Words nibbles = word(0);
    for (size_t g = 8; g-- > 0;) {
      const Words scale = round_to_low_bits(block.scales[g] + splat(32));
      top_bits = hn::OrAnd(hn::ShiftLeft<2>(top_bits), hn::ShiftRight<4>(scale), word(3));
      nibbles = hn::OrAnd(hn::ShiftLeft<4>(nibbles), scale, word(15));
    }
    store_field<4>(f16_bits(block.d) | hn::ShiftLeft<16>(top_bits), batch.out, 0);
    store_field<4>(nibbles, batch.out, 4);
    store_plane<kWeights, 16, 0, 4>(block.qs, batch.out, 8);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block);
    const uint32_t top_bits = read_field<uint16_t>(block + 2);
    const auto nibbles = read_field<uint32_t>(block + 4);
    for (size_t g = 0; g < 8; ++g) {
      const auto scale = static_cast<int>((nibbles >> 4 * g & 15) | (top_bits >> 2 * g & 3) << 4);
      decode_iq4_group(block + 8 + 16 * g, d * (scale - 32), out + 32 * g);
    }
  }
};

std::span<const Codec> codecs() { return feedback_codecs_of<Iq4NlBlock, Iq4XsBlock>(); }

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> iq4_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
