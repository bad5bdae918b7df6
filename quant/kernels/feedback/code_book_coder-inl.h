// The coder for the code-book types. The weights give d; each sub-block's scale, signs and entries are searched for its
// targets, after the feedback from earlier sub-blocks.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_FEEDBACK_CODE_BOOK_CODER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FEEDBACK_CODE_BOOK_CODER_INL_H
#undef TOGGUF_QUANT_KERNELS_FEEDBACK_CODE_BOOK_CODER_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FEEDBACK_CODE_BOOK_CODER_INL_H
#endif

#include "quant/kernels/feedback/sweep-inl.h"
#include "quant/kernels/low_bit/block_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::low_bit::HWY_NAMESPACE {

template <const Lattice& Grid, bool Shifted>
class CodeBookCoder : BlockSearch<Grid, Shifted> {
  using Search = BlockSearch<Grid, Shifted>;

 public:
  HWY_NOINLINE CodeBookCoder(const Format& format, const Tuning& tuning, const Shortlists& shortlists,
                             const Batch& batch)
      : Search(format, tuning, shortlists) {
    Column columns[kBlockWeights];
    d_ = round_to_f16(this->start(batch, columns) * this->largest_ * splat(1 / format.d_factor));
    // These types cannot store a 0 in any other way.
    d_ = hn::IfThenZeroElse(this->largest_ <= splat(kLeastWeight), d_);
  }

  HWY_NOINLINE void encode(Unit& unit, const Batch& batch, size_t first) {
    const size_t width = this->width_;
    const Floats step = d_ * splat(this->format_.d_factor);
    const Floats searched_d = hn::Max(step, splat(kLeastF16 * this->format_.d_factor)) * this->scaling_.per_largest;
    Floats importance[kUnit];
    batch.load_importance(first, kUnit, importance);
    for (size_t begin = 0; begin < kUnit; begin += width) {
      const size_t s = (first + begin) / width;
      Column columns[kUnit];
      for (size_t i = 0; i < width; ++i)
        columns[i] = this->scaling_.column(unit.target(begin + i), importance[begin + i]);
      this->fit_roughly(s, columns);
      this->fit_finally(s, columns, searched_d);
      for (size_t i = 0; i < width; ++i) unit.settle(begin + i, step * this->factors_[s] * signed_value(s, i));
    }
  }

  HWY_INLINE void store(const Batch& batch) const { Search::store(batch, d_); }

 private:
  HWY_INLINE Floats signed_value(size_t s, size_t i) const {
    const Floats value = this->fitter_.value_of(this->fits_[s].points[i / Grid.dimensions], i % Grid.dimensions);
    if constexpr (Shifted) return value;
    const auto negative = hn::TestBit(this->signs_[(s * this->width_ + i) / 8], hn::Set(kI32, 1 << i % 8));
    return hn::IfThenElse(hn::RebindMask(kF32, negative), hn::Neg(value), value);
  }

  Floats d_;
};

}  // namespace togguf::quant::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
