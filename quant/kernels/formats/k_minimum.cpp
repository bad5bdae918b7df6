// The K-quants whose groups store a minimum: Q2_K, Q4_K and Q5_K.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/k_minimum.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/feedback/grid_coders-inl.h"
#include "quant/kernels/formats/pack-inl.h"
#include "quant/kernels/formats/unpack-inl.h"
#include "quant/kernels/search/super_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// For each group a byte with its scale and minimum, then 2-bit levels, then d and dmin.
struct Q2KBlock {
  using Levels = EvenLevels<4, Minimum::kStored>;
  static constexpr TensorType kType = TensorType::Q2_K;
  static constexpr size_t kWeights = 256;
  static constexpr size_t kBytes = 84;
  static constexpr size_t kGroupSize = 16;
  static constexpr int kLimit = 15;
  // Tuned on outliers and one-sided groups too, so that the block's deepest minimum is within reach.
  static constexpr Effort kPlain{.measure = Measure::kSquares,
                                 .emphasis = 0.7F,
                                 .top_scale = 15,
                                 .scales = {.first = -2, .stride = 1, .count = 3},
                                 .minimums = 3};
  static constexpr Effort kWeighted{.measure = Measure::kSquares,
                                    .emphasis = 0.35F,
                                    .clips = {.first = -0.2F, .stride = 0.5F, .count = 3},
                                    .top_scale = 15,
                                    .scales = {.first = -0.5F, .stride = 1, .count = 2},
                                    .minimums = 2};
  static constexpr Effort kFed = kWeighted;
  using Coder = SuperBlockCoder<Q2KBlock>;

  static void encode(const Batch& batch) {
    SuperBlock<kGroupSize> block;
    search_super_block<Q2KBlock>(batch, block);
    store(block, batch);
  }

  static HWY_INLINE void store(const SuperBlock<kGroupSize>& block, const Batch& batch) {
    Words scale_mins[4];
    for (size_t i = 0; i < 4; ++i) {
      scale_mins[i] = bytes_of(block.scales + 4 * i) | hn::ShiftLeft<4>(bytes_of(block.mins + 4 * i));
    }
    store_transposed(scale_mins, 4, batch.out, 0);
    store_plane<kWeights, 32, 0, 2>(block.qs, batch.out, 16);
    store_field<4>(f16_pair(block.d, block.dmin), batch.out, 80);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block + 80);
    const float dmin = read_f16(block + 82);
    for (size_t i = 0; i < kWeights; i += 16) {
      const int scale_min = block[i / 16];
      write_run(read_plane<32, 2>(block + 16, i), d * (scale_min & 15), out + i, -dmin * (scale_min >> 4));
    }
  }
};

// d, dmin, 6-bit scales and minimums in 12 bytes, perhaps the levels' fifth bits, then their nibbles.
// Of the 12, four hold scales 0-3, four minimums 0-3, and four the low nibbles of scales and minimums 4-7, whose top
// two bits ride on the first eight.
template <TensorType kId, int kBits>
struct Q45KBlock {
  using Levels = EvenLevels<1 << kBits, Minimum::kStored>;
  static constexpr TensorType kType = kId;
  static constexpr size_t kWeights = 256;
  static constexpr size_t kNibbles = kBits == 5 ? 48 : 16;
  static constexpr size_t kBytes = kNibbles + 128;
  static constexpr size_t kGroupSize = 32;
  static constexpr int kLimit = 63;
  // Weights that were 4-bit integers before often span 14 of their steps, which the stretched scale finds again.
  static constexpr Effort kPlainQ4{.measure = Measure::kFractions,
                                   .emphasis = 0.7F,
                                   .top_scale = 59,
                                   .scales = {.first = -1.7F, .stride = 1, .count = 4},
                                   .last_stretch = 15.0F / 14};
  static constexpr Effort kPlainQ5{
      .measure = Measure::kFractions, .emphasis = 2, .top_scale = 59, .scales = {.first = -1, .stride = 1, .count = 4}};
  static constexpr Effort kPlain = kBits == 4 ? kPlainQ4 : kPlainQ5;
  static constexpr Effort kWeighted{.measure = Measure::kSquares,
                                    .emphasis = 0.4F,
                                    .clips = {.first = -0.55F, .stride = 0.65F, .count = 3, .growth = -0.05F},
                                    .top_scale = 63,
                                    .scales = {.first = -1, .stride = 1, .count = 3},
                                    .minimums = 2};
  static constexpr Effort kFed = kWeighted;
  using Coder = SuperBlockCoder<Q45KBlock>;

  static void encode(const Batch& batch) {
    SuperBlock<kGroupSize> block;
    search_super_block<Q45KBlock>(batch, block);
    store(block, batch);
  }

  static HWY_INLINE void store(const SuperBlock<kGroupSize>& block, const Batch& batch) {
    const Words later[2] = {bytes_of(block.scales + 4), bytes_of(block.mins + 4)};
    const Words header[4] = {
        f16_pair(block.d, block.dmin),
        bytes_of(block.scales) | hn::ShiftLeft<6>(byte_bits<4, 2>(later[0])),
        bytes_of(block.mins) | hn::ShiftLeft<6>(byte_bits<4, 2>(later[1])),
        stack_bits<0, 4>(later, 1),
    };
    store_transposed(header, 4, batch.out, 0);
    if constexpr (kBits == 5) store_plane<kWeights, 32, 4, 1>(block.qs, batch.out, 16);
    store_plane<kWeights, 32, 0, 4>(block.qs, batch.out, kNibbles);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block);
    const float dmin = read_f16(block + 2);
    for (size_t g = 0; g < 8; ++g) {
      const uint8_t* packed = block + 4 + g % 4;
      const int scale = g < 4 ? packed[0] & 63 : (packed[8] & 15) | (packed[0] >> 6) << 4;
      const int minimum = g < 4 ? packed[4] & 63 : packed[8] >> 4 | (packed[4] >> 6) << 4;
      for (size_t i = 32 * g; i < 32 * (g + 1); i += 16) {
        Run levels = read_plane<32, 4>(block + kNibbles, i);
        if constexpr (kBits == 5) levels = levels | hn::ShiftLeft<4>(read_plane<32, 1>(block + 16, i));
        write_run(levels, d * scale, out + i, -dmin * minimum);
      }
    }
  }
};

std::span<const Codec> codecs() {
  return feedback_codecs_of<Q2KBlock, Q45KBlock<TensorType::Q4_K, 4>, Q45KBlock<TensorType::Q5_K, 5>>();
}

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> k_minimum_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
