// The K-quants whose groups store only a signed scale: Q3_K and Q6_K.

#include "quant/kernels/formats/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/formats/k_signed.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/feedback/grid_coders-inl.h"
#include "quant/kernels/formats/pack-inl.h"
#include "quant/kernels/formats/unpack-inl.h"
#include "quant/kernels/search/super_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// The levels' third bits, their low two bits, the low nibbles of 16 scales biased by 32, their top two bits, d.
struct Q3KBlock {
  using Levels = EvenLevels<8, Minimum::kNone>;
  static constexpr TensorType kType = TensorType::Q3_K;
  static constexpr size_t kWeights = 256;
  static constexpr size_t kBytes = 110;
  static constexpr size_t kGroupSize = 16;
  static constexpr int kLimit = 31;
  // The largest group can grow from 27.55 to 31, which puts its extreme right on a level.
  static constexpr Effort kPlain{.measure = Measure::kSquares,
                                 .emphasis = 0.7F,
                                 .top_scale = 27.55F,
                                 .scales = {.first = 0.3F, .stride = 1, .count = 4}};
  static constexpr Effort kWeighted{.measure = Measure::kSquares,
                                    .emphasis = 0.2F,
                                    .clips = {.first = -0.9F, .stride = 0.3F, .count = 8, .growth = 0.02F},
                                    .top_scale = 31,
                                    .scales = {.first = -0.5F, .stride = 1, .count = 2}};
  static constexpr Effort kFed = kWeighted;
  using Coder = SuperBlockCoder<Q3KBlock>;

  static void encode(const Batch& batch) {
    SuperBlock<kGroupSize> block;
    search_super_block<Q3KBlock>(batch, block);
    store(block, batch);
  }

  static HWY_INLINE void store(const SuperBlock<kGroupSize>& block, const Batch& batch) {
    store_plane<kWeights, 32, 2, 1>(block.qs, batch.out, 0);
    store_plane<kWeights, 32, 0, 2>(block.qs, batch.out, 32);
    Words scales[4];
    for (size_t i = 0; i < 4; ++i) scales[i] = bytes_of(block.scales + 4 * i, 32);
    store_field<4>(stack_bits<0, 4>(scales, 2), batch.out, 96);
    store_field<4>(stack_bits<0, 4>(scales + 1, 2), batch.out, 100);
    store_field<4>(stack_bits<4, 2>(scales, 1), batch.out, 104);
    store_field<2>(f16_bits(block.d), batch.out, 108);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block + 108);
    for (size_t g = 0; g < 16; ++g) {
      const int scale = (block[96 + g % 8] >> (g / 8 * 4) & 15) | (block[104 + g % 4] >> (g / 4 * 2) & 3) << 4;
      const Run levels = read_plane<32, 2>(block + 32, 16 * g) | hn::ShiftLeft<2>(read_plane<32, 1>(block, 16 * g));
      write_run(levels - hn::Set(kRun, Levels::kZero), d * (scale - 32), out + 16 * g);
    }
  }
};

// The levels' low nibbles, their top two bits, 16 signed scales, d.
struct Q6KBlock {
  using Levels = EvenLevels<64, Minimum::kNone>;
  static constexpr TensorType kType = TensorType::Q6_K;
  static constexpr size_t kWeights = 256;
  static constexpr size_t kBytes = 210;
  static constexpr size_t kGroupSize = 16;
  static constexpr int kLimit = 127;
  // These top scales let the block's extreme, at times a weight that the model hinges on, sit right on a level.
  // The strong emphasis is for tied embeddings, whose large columns meet the largest activations: counting their
  // errors for more took GPT-2's KL divergence from 13% above llama-quantize's to 12% below.
  static constexpr Effort kPlain{.measure = Measure::kUnclipped,
                                 .emphasis = 5,
                                 .top_scale = 120 * 32 / 32.5F,
                                 .scales = {.first = 0.5F, .stride = 1, .count = 8}};
  // Without aiming, a column that meets massive activations gave SmolLM2 a higher KL divergence than ggml's rounding.
  static constexpr Effort kWeighted{.measure = Measure::kUnclipped,
                                    .emphasis = 0.2F,
                                    .top_scale = 114 * 32 / 32.5F,
                                    .scales = {.first = 0.5F, .stride = 1, .count = 8, .growth = 0.06F},
                                    .aims = true};
  // Feedback has time for scales that clip, which cut the loss by 4%. For the other types a wider search gave under 1%.
  static constexpr Effort kFed{
      .measure = Measure::kSquares, .emphasis = 0.2F, .scales = {.first = -3, .stride = 1, .count = 20}};
  using Coder = SuperBlockCoder<Q6KBlock>;

  static void encode(const Batch& batch) {
    SuperBlock<kGroupSize> block;
    search_super_block<Q6KBlock>(batch, block);
    store(block, batch);
  }

  static HWY_INLINE void store(const SuperBlock<kGroupSize>& block, const Batch& batch) {
    store_plane<kWeights, 64, 0, 4>(block.qs, batch.out, 0);
    store_plane<kWeights, 32, 4, 2>(block.qs, batch.out, 128);
    Words scales[4];
    for (size_t i = 0; i < 4; ++i) scales[i] = bytes_of(block.scales + 4 * i);
    store_transposed(scales, 4, batch.out, 192);
    store_field<2>(f16_bits(block.d), batch.out, 208);
  }

  static void decode(const uint8_t* block, float* out) {
    const float d = read_f16(block + 208);
    for (size_t i = 0; i < kWeights; i += 16) {
      const Run levels = read_plane<64, 4>(block, i) | hn::ShiftLeft<4>(read_plane<32, 2>(block + 128, i));
      write_run(levels - hn::Set(kRun, Levels::kZero), d * read_field<int8_t>(block + 192 + i / 16), out + i);
    }
  }
};

std::span<const Codec> codecs() { return feedback_codecs_of<Q3KBlock, Q6KBlock>(); }

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(codecs);
std::span<const Codec> k_signed_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace togguf::quant
#endif
