// Chooses the scales, signs and entries of a block of any code-book type.

#include <initializer_list>

#if defined(TOGGUF_QUANT_KERNELS_LOW_BIT_BLOCK_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_LOW_BIT_BLOCK_SEARCH_INL_H
#undef TOGGUF_QUANT_KERNELS_LOW_BIT_BLOCK_SEARCH_INL_H
#else
#define TOGGUF_QUANT_KERNELS_LOW_BIT_BLOCK_SEARCH_INL_H
#endif

#include "quant/kernels/low_bit/sub_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::low_bit::HWY_NAMESPACE {

// How one type is searched: what trades speed against error, and what was fitted to its code book.
struct Tuning {
  float typical_value;  // a sub-block's typical weight over its best scale
  int rough_scales;     // tried for each sub-block before the block's scale is known
  float rough_ratio;    // from each of them to the next
  size_t rough_pairs;   // of entries tried for each group at each of them
  int final_scales;     // tried for each sub-block afterwards
  size_t final_pairs;
  float emphasis;  // on large weights: see Scaling
};

inline constexpr size_t kMostSubBlocks = 16;

// Of a block's largest weight; keeps the scale of a sub-block of zeros off zero.
inline constexpr float kLeastScale = 1e-6f;
// A block whose weights are all below this is stored as zeros whatever the search does.
inline constexpr float kLeastWeight = 1e-12f;
// A weight's square over the block's mean square, beyond which it gets no further emphasis.
inline constexpr float kOutlier = 9;
inline constexpr float kLeastF16 = 0x1p-24f;

// Brings a block's weights and importance to at most 1, so that no sum overflows.
struct Scaling {
  Floats per_largest;
  Floats per_greatest;
  Floats per_mean_square;  // times the emphasis
  Floats most_emphasis;

  // Plain least squares shrinks the large weights most, which harms a model more than the error shows, so their
  // importance is raised.
  HWY_INLINE Column column(Floats weight, Floats importance) const {
    const Floats size = hn::Min(weight * weight * per_mean_square, most_emphasis);
    const Floats raised = hn::Max(importance * per_greatest, splat(kLeastImportance)) * hn::Sqrt(size + splat(1));
    return {weight * per_largest, raised, hn::Sqrt(raised)};
  }
};

// Searches one block in each lane, so no sum crosses lanes and the bytes cannot depend on their number.
template <const Lattice& Grid, bool Shifted>
class BlockSearch {
 public:
  BlockSearch(const Format& format, const Tuning& tuning, const Shortlists& shortlists)
      : format_(format),
        tuning_(tuning),
        fitter_(format, shortlists),
        width_(format.sub_block_weights),
        sub_blocks_(kBlockWeights / width_) {}

  HWY_NOINLINE void run(const Batch& batch) {
    Column columns[kBlockWeights];
    const Floats d = start(batch, columns);
    for (size_t s = 0; s < sub_blocks_; ++s) fit_finally(s, columns + s * width_, d);
    store(batch, refitted_d());
  }

 protected:
  // Gives d, over the largest weight.
  Floats start(const Batch& batch, Column* columns) {
    load(batch, columns);
    for (size_t s = 0; s < sub_blocks_; ++s) fit_roughly(s, columns + s * width_);
    return choose_d();
  }

  void load(const Batch& batch, Column* columns) {
    Floats largest = splat(kLeastWeight), greatest = splat(std::numeric_limits<float>::min());
    Floats squares = largest * largest;
    for (size_t i = 0; i < kBlockWeights; i += 8) {
      Floats weights[8], importance[8];
      batch.load_weights(i, 8, weights);
      for (Floats& value : importance) value = splat(1);
      if (batch.weighted) batch.load_importance(i, 8, importance);
      for (size_t k = 0; k < 8; ++k) {
        columns[i + k].weight = weights[k];
        columns[i + k].importance = importance[k];
        largest = hn::Max(largest, hn::Abs(weights[k]));
        greatest = hn::Max(greatest, importance[k]);
        squares = hn::MulAdd(weights[k], weights[k], squares);
      }
    }
    const Scaling scaling{.per_largest = splat(1) / largest,
                          .per_greatest = splat(1) / greatest,
                          .per_mean_square = splat(tuning_.emphasis * kBlockWeights) / squares,
                          .most_emphasis = splat(tuning_.emphasis * kOutlier)};
    for (size_t i = 0; i < kBlockWeights; ++i) columns[i] = scaling.column(columns[i].weight, columns[i].importance);
    scaling_ = scaling;
    largest_ = largest;
  }

  // A mean that leans toward the large weights, since clipping them costs the most. The more levels a type has, the
  // more it matters to reach the less important weights too.
  Floats typical_weight(const Column* columns) const {
    Floats squares = splat(std::numeric_limits<float>::min()), cubes = splat(0);
    for (size_t i = 0; i < width_; ++i) {
      const Floats square =
          (Shifted ? columns[i].importance : columns[i].root_importance) * columns[i].weight * columns[i].weight;
      squares += square;
      cubes = hn::MulAdd(square, hn::Abs(columns[i].weight), cubes);
    }
    return cubes / squares;
  }

  // Moves an octet's signs out of its weights. Where their number must be even and is not, the weight that
  // suffers least gets the wrong sign, and so stays negative here.
  Ints take_signs(Column* octet, Floats lowest) const {
    Ints signs = hn::Zero(kI32), odd = hn::Zero(kI32);
    Leader cheapest = Leader::none();
    for (int i = 0; i < 8; ++i) {
      const Ints negative = hn::BroadcastSignBit(hn::BitCast(kI32, octet[i].weight)), bit = hn::Set(kI32, 1 << i);
      signs |= negative & bit;
      odd ^= negative;
      octet[i].weight = hn::Abs(octet[i].weight);
      const Floats wrong = octet[i].weight + lowest, right = hn::Min(octet[i].weight - lowest, lowest);
      cheapest.challenge(octet[i].importance * hn::MulSub(wrong, wrong, right * right), bit);
    }
    if (format_.signs != Signs::kEven) return signs;
    const Ints flipped = cheapest.point & odd;
    for (int i = 0; i < 8; ++i) {
      const auto flip = hn::RebindMask(kF32, flipped == hn::Set(kI32, 1 << i));
      octet[i].weight = hn::IfThenElse(flip, hn::Neg(octet[i].weight), octet[i].weight);
    }
    return signs ^ flipped;
  }

  void keep_if(Mask better, const Fit& trial, Fit& fit) const {
    for (size_t g = 0; g < width_ / Grid.dimensions; ++g) fit.points[g] = where(better, trial.points[g], fit.points[g]);
    fit.correlation = hn::IfThenElse(better, trial.correlation, fit.correlation);
    fit.energy = hn::IfThenElse(better, trial.energy, fit.energy);
  }

  // Finds the scale that a sub-block would like if it could have any.
  void fit_roughly(size_t s, Column* columns) {
    Floats scale = hn::Max(typical_weight(columns) * splat(1 / tuning_.typical_value), splat(kLeastScale));
    if constexpr (!Shifted) {
      const Floats lowest = scale * splat(format_.book().values[0]);
      for (size_t i = 0; i < width_; i += 8) signs_[(s * width_ + i) / 8] = take_signs(columns + i, lowest);
    }
    for (int i = 0; i < tuning_.rough_scales / 2; ++i) scale *= splat(1 / tuning_.rough_ratio);
    Fit& fit = fits_[s];
    fitter_.fit(columns, scale, tuning_.rough_pairs, fit);
    for (int i = 1; i < tuning_.rough_scales; ++i) {
      scale *= splat(tuning_.rough_ratio);
      Fit trial;
      fitter_.fit(columns, scale, tuning_.rough_pairs, trial);
      keep_if(hn::Abs(trial.correlation) * trial.best_scale() > hn::Abs(fit.correlation) * fit.best_scale(), trial,
              fit);
    }
  }

  // A sub-block's scale is d times an odd factor, 2 * scales[s] + 1. Gives the first of the `count` nearest factors.
  Floats odd_factor(Floats ratio, int count = 1) const {
    const Floats stored = hn::MulSub(ratio, splat(0.5f), splat(0.5f * count));
    return hn::MulAdd(hn::Round(clamp(stored, 0, format_.top_scale + 1 - count)), splat(2), splat(1));
  }

  // The d whose odd factors best suit the rough fits.
  Floats choose_d() const {
    Floats wanted[kMostSubBlocks], greatest = splat(kLeastScale);
    for (size_t s = 0; s < sub_blocks_; ++s) {
      wanted[s] = fits_[s].best_scale();
      greatest = hn::Max(greatest, wanted[s]);
    }
    Floats best = splat(0), least_error = splat(std::numeric_limits<float>::max());
    for (const float share : {0.88F, 0.92F, 0.95F, 0.98F, 1.0F, 1.02F, 1.05F, 1.1F}) {
      const Floats d = greatest * splat(share / (2 * format_.top_scale + 1)), per_d = splat(1) / d;
      Floats error = splat(0);
      for (size_t s = 0; s < sub_blocks_; ++s) {
        const Floats miss = hn::MulSub(odd_factor(wanted[s] * per_d), d, wanted[s]);
        error = hn::MulAdd(miss * miss, fits_[s].energy, error);
      }
      best = hn::IfThenElse(error < least_error, d, best);
      least_error = hn::Min(least_error, error);
    }
    // Among F16's subnormals the stored scale is coarse, so the search must use one that can be stored.
    const Floats least_d = splat(kLeastF16 * format_.d_factor) / largest_;
    return hn::Max(hn::Round(best / least_d), splat(1)) * least_d;
  }

  // Searches more widely, at the scales that can be stored.
  void fit_finally(size_t s, const Column* columns, Floats d) {
    Fit& fit = fits_[s];
    const Floats per_d = splat(1) / d;
    Floats tried = odd_factor(fit.best_scale() * per_d, tuning_.final_scales);
    Floats factor = odd_factor(fit.best_scale() * per_d);
    for (int i = 0; i < tuning_.final_scales; ++i, tried += splat(2)) {
      Fit trial;
      fitter_.fit(columns, tried * d, tuning_.final_pairs, trial);
      const Floats suited = odd_factor(trial.best_scale() * per_d);
      const auto better = trial.error_at(suited * d) < fit.error_at(factor * d);
      keep_if(better, trial, fit);
      factor = hn::IfThenElse(better, suited, factor);
    }
    factors_[s] = factor;
  }

  // By least squares, for the entries and factors that were chosen.
  Floats refitted_d() const {
    Floats correlation = splat(0), energy = splat(0);
    for (size_t s = 0; s < sub_blocks_; ++s) {
      correlation = hn::MulAdd(fits_[s].correlation, factors_[s], correlation);
      energy = hn::MulAdd(fits_[s].energy, factors_[s] * factors_[s], energy);
    }
    return hn::Max(correlation / energy, splat(0)) * largest_ * splat(1 / format_.d_factor);
  }

  void store(const Batch& batch, Floats block_d) const {
    constexpr size_t kGroups = kBlockWeights / Grid.dimensions;
    const size_t groups_each = width_ / Grid.dimensions;
    HWY_ALIGN uint32_t d[kLanes];
    HWY_ALIGN int32_t scales[kMostSubBlocks][kLanes], points[kGroups][kLanes], signs[kBlockOctets][kLanes];
    hn::Store(f16_bits(block_d), kU32, d);
    for (size_t s = 0; s < sub_blocks_; ++s) {
      hn::Store(hn::ShiftRight<1>(hn::NearestInt(factors_[s])), kI32, scales[s]);
      for (size_t g = 0; g < groups_each; ++g) hn::Store(fits_[s].points[g], kI32, points[s * groups_each + g]);
    }
    for (size_t i = 0; i < kBlockOctets; ++i) {
      hn::Store(Shifted ? hn::ShiftRight<16>(hn::Load(kI32, points[i])) : signs_[i], kI32, signs[i]);
    }
    const uint16_t* entry_at = format_.book().entry_at.data();
    for (size_t lane = 0; lane < kLanes; ++lane) {
      Fields fields{.d = static_cast<uint16_t>(d[lane])};
      for (size_t s = 0; s < sub_blocks_; ++s) fields.scales[s] = static_cast<uint8_t>(scales[s][lane]);
      for (size_t g = 0; g < kGroups; ++g) fields.entries[g] = entry_at[static_cast<Point>(points[g][lane])];
      for (size_t i = 0; i < kBlockOctets; ++i) fields.signs[i] = static_cast<uint8_t>(signs[i][lane]);
      format_.pack(fields, batch.out[lane]);
    }
  }

  const Format& format_;
  const Tuning& tuning_;
  SubBlockFitter<Grid, Shifted> fitter_;
  size_t width_, sub_blocks_;

  Floats largest_;  // what the weights were divided by
  Scaling scaling_;
  Ints signs_[kBlockOctets];
  Fit fits_[kMostSubBlocks];
  Floats factors_[kMostSubBlocks];
};

}  // namespace togguf::quant::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
