#include <cstring>

#include "quant/kernels/low_bit/codecs.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/low_bit/codecs.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "quant/kernels/feedback/code_book_coder-inl.h"
#include "quant/kernels/low_bit/block_search-inl.h"
#include "quant/kernels/low_bit/ternary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::low_bit::HWY_NAMESPACE {
namespace {

template <size_t kGroupWeights>
void look_up_entries(const CodeBook& book, const Fields& fields, uint8_t* values) {
  for (size_t group = 0; group < kBlockWeights / kGroupWeights; ++group) {
    std::memcpy(values + group * kGroupWeights, &book.expanded[fields.entries[group] * kGroupWeights], kGroupWeights);
  }
}

HWY_NOINLINE void decode_block(const Format& format, const uint8_t* block, float* out) {
  const Fields fields = format.unpack(block);
  const CodeBook& book = format.book();
  uint8_t values[kBlockWeights];
  (book.lattice.dimensions == 8 ? look_up_entries<8> : look_up_entries<4>)(book, fields, values);

  const float d =
      read_f16(reinterpret_cast<const uint8_t*>(&fields.d)) * format.d_factor * (format.shifted() ? kShift : 1);
  const Run octet_of = hn::ShiftRight<3>(hn::Iota(kRun, 0));
  const Run bit_of = hn::BitCast(kRun, hn::Set(hn::FixedTag<uint64_t, 2>(), 0x8040201008040201));
  for (size_t i = 0; i < kBlockWeights; i += 16) {
    const Run two_octets =
        hn::BitCast(kRun, hn::Set(hn::FixedTag<uint16_t, 8>(), read_field<uint16_t>(&fields.signs[i / 8])));
    const Run signs = hn::TableLookupBytes(two_octets, octet_of);
    Run run = hn::LoadU(kRun, values + i);
    if (format.shifted()) {
      run = hn::ShiftLeft<3>(run) + hn::Set(kRun, 1) - signs - signs;  // in eighths, the shift
    } else {
      run = hn::IfThenElse(hn::TestBit(signs, bit_of), hn::Zero(kRun) - run, run);
    }
    const int scale = fields.scales[format.sub_block_weights == 16 ? i / 16 : i / 32];
    write_run(run, d * static_cast<float>(2 * scale + 1), out + i);
  }
}

template <TensorType kTensorType, size_t kBlockBytes, const Format& kFormat, const Tuning& kTuning>
struct CodeBookBlock {
  static constexpr TensorType kType = kTensorType;
  static constexpr size_t kWeights = kBlockWeights;
  static constexpr size_t kBytes = kBlockBytes;
  static constexpr size_t kPairs = std::max(kTuning.rough_pairs, kTuning.final_pairs);
  static_assert(kPairs <= kMostPairs);
  static constexpr bool kShifted = kType == TensorType::IQ1_S || kType == TensorType::IQ1_M;
  template <template <const Lattice&, bool> class Search>
  using OnLattice = std::conditional_t<kType == TensorType::IQ3_XXS || kType == TensorType::IQ3_S,
                                       Search<kQuartets, false>, Search<kOctets, kShifted>>;

  static const Shortlists& shortlists() {
    static const Shortlists lists(kFormat.book(), kPairs);
    return lists;
  }

  struct Coder : OnLattice<CodeBookCoder> {
    HWY_INLINE explicit Coder(const Batch& batch) : OnLattice<CodeBookCoder>(kFormat, kTuning, shortlists(), batch) {}
  };

  static void encode(const Batch& batch) { OnLattice<BlockSearch>(kFormat, kTuning, shortlists()).run(batch); }
  static void decode(const uint8_t* block, float* out) { decode_block(kFormat, block, out); }
};

// A change is judged by kernel_bench's error beside ggml's and by scripts/kl-divergence: the emphasis gives up a little
// of the first for the second.
constexpr Tuning kIq1STuning{.typical_value = 1.3F,
                             .rough_scales = 2,
                             .rough_ratio = 1.3F,
                             .rough_pairs = 3,
                             .final_scales = 1,
                             .final_pairs = 8,
                             .emphasis = 1.2F};
constexpr Tuning kIq1MTuning{.typical_value = 1.35F,
                             .rough_scales = 3,
                             .rough_ratio = 1.3F,
                             .rough_pairs = 2,
                             .final_scales = 2,
                             .final_pairs = 6,
                             .emphasis = 1.2F};
constexpr Tuning kIq2XxsTuning{.typical_value = 33,
                               .rough_scales = 4,
                               .rough_ratio = 1.2F,
                               .rough_pairs = 2,
                               .final_scales = 2,
                               .final_pairs = 6,
                               .emphasis = 0.4F};
constexpr Tuning kIq2XsTuning{.typical_value = 32,
                              .rough_scales = 4,
                              .rough_ratio = 1.2F,
                              .rough_pairs = 2,
                              .final_scales = 2,
                              .final_pairs = 6,
                              .emphasis = 0.4F};
constexpr Tuning kIq2STuning{.typical_value = 32,
                             .rough_scales = 4,
                             .rough_ratio = 1.2F,
                             .rough_pairs = 2,
                             .final_scales = 2,
                             .final_pairs = 5,
                             .emphasis = 0.4F};
constexpr Tuning kIq3XxsTuning{.typical_value = 41,
                               .rough_scales = 5,
                               .rough_ratio = 1.18F,
                               .rough_pairs = 2,
                               .final_scales = 2,
                               .final_pairs = 4,
                               .emphasis = 0.4F};
constexpr Tuning kIq3STuning{.typical_value = 10.2F,
                             .rough_scales = 5,
                             .rough_ratio = 1.14F,
                             .rough_pairs = 2,
                             .final_scales = 2,
                             .final_pairs = 4,
                             .emphasis = 0.4F};

std::span<const Codec> codecs() {
  return feedback_codecs_of<CodeBookBlock<TensorType::IQ1_S, 50, kIq1S, kIq1STuning>,
                            CodeBookBlock<TensorType::IQ1_M, 56, kIq1M, kIq1MTuning>,
                            CodeBookBlock<TensorType::IQ2_XXS, 66, kIq2Xxs, kIq2XxsTuning>,
                            CodeBookBlock<TensorType::IQ2_XS, 74, kIq2Xs, kIq2XsTuning>,
                            CodeBookBlock<TensorType::IQ2_S, 82, kIq2S, kIq2STuning>,
                            CodeBookBlock<TensorType::IQ3_XXS, 98, kIq3Xxs, kIq3XxsTuning>,
                            CodeBookBlock<TensorType::IQ3_S, 110, kIq3S, kIq3STuning>, Tq1Block, Tq2Block>();
}

}  // namespace
}  // namespace togguf::quant::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant::low_bit {
namespace {

HWY_EXPORT(codecs);
std::span<const Codec> best_codecs() { return HWY_DYNAMIC_DISPATCH(codecs)(); }

}  // namespace
}  // namespace togguf::quant::low_bit

std::span<const togguf::quant::Codec> togguf::quant::low_bit_codecs() { return low_bit::best_codecs(); }
#endif
