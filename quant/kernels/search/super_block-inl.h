// The search for a block of 256 weights: a starting grid for each group, the block's two units from those, then each
// group's multiples of the units, and last its levels.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#undef TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#else
#define TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#endif

#include "quant/kernels/search/phase_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// A weight is unit * scale * (level - Levels::kZero) - minimum_unit * minimum.
template <size_t kGroupSize>
struct SuperBlock {
  static constexpr size_t kGroups = 256 / kGroupSize;

  Floats unit;
  Floats minimum_unit;
  Floats scales[kGroups];
  Floats minimums[kGroups];
  Words levels[64];  // a byte each
};

template <class Shape, const Effort& kEffort>
class SuperBlockSearch {
  using Levels = typename Shape::Levels;
  static constexpr size_t kSize = Shape::kGroupSize;
  static constexpr size_t kGroups = 256 / kSize;

 public:
  static HWY_NOINLINE void run(const Batch& batch, SuperBlock<kSize>& block) {
    SuperBlockSearch search;
    search.load(batch);
    Units units = search.choose_units();
    Multiples chosen[kGroups];
    if constexpr (kEffort.measure == Measure::kPhases) {
      PhaseSearch<Shape, kEffort>::run(batch, search.groups_, search.starts_, units, chosen);
    } else {
      for (size_t g = 0; g < kGroups; ++g) {
        batch.prefetch_next<kGroups>(g);
        chosen[g] = MultipleSearch<Shape, kEffort>(search.groups_[g], search.starts_[g], units).run();
      }
    }
    if constexpr (Levels::kHasMinimum && kEffort.measure == Measure::kSquares) {
      if (batch.weighted) units.minimum = search.refit_minimum_unit(units, chosen);
    }
    block.unit = units.scale;
    block.minimum_unit = units.minimum;
    Ruler rulers[kGroups];
    for (size_t g = 0; g < kGroups; ++g)
      rulers[g] = search.groups_[g].template ruler<Levels>(units.grid<Levels>(chosen[g]));
    for (size_t g = 0; g < kGroups; ++g) {
      search.groups_[g].template round_to_levels<Levels>(rulers[g], block.levels + g * kSize / 4);
      block.scales[g] = zero_if_nearer<Levels>(chosen[g].scale, search.groups_[g].radius, units.scale);
      block.minimums[g] = chosen[g].minimum;
    }
  }

 private:
  HWY_INLINE void load(const Batch& batch) {
    Floats weights[256];
    Range ranges[kGroups];
    Floats deepest = splat(0);
    for (size_t g = 0; g < kGroups; ++g) {
      batch.load_weights(g * kSize, kSize, weights + g * kSize);
      ranges[g] = range_of<kSize>(weights + g * kSize);
      deepest = hn::Min(deepest, ranges[g].low);
    }
    for (size_t g = 0; g < kGroups; ++g) {
      Group<kSize>& group = groups_[g];
      Range bounds = bounds_for<Levels>(ranges[g]);
      if constexpr (Levels::kHasMinimum) {
        // No grid starts above 0, and one narrower than two units of the minimum could miss the weights altogether.
        bounds.low = hn::Min(bounds.low, splat(0));
        bounds.high = hn::Max(bounds.high, hn::NegMulAdd(deepest, splat(2.0F / Shape::kLimit), bounds.low));
      }
      group.template load<Levels::kHasMinimum>(weights + g * kSize, bounds);
      if (kEffort.measure != Measure::kPhases) group.weigh(kEffort.emphasis, batch, g * kSize);
      starts_[g] = kEffort.overhangs.count == 0
                       ? spanning_grid(group, ranges[g])
                       : fit_grid<Levels>(group, ranges[g], kEffort.overhangs, group.radius * splat(0.05F));
    }
  }

  // With no minimum, this is the finest grid that leaves every weight within half a step of a level.
  static HWY_INLINE Grid spanning_grid(const Group<kSize>& group, const Range& range) {
    if constexpr (Levels::kHasMinimum) return grid_within<Levels>(group, 0, 0);
    const Floats opposite = hn::Min(range.high, hn::Neg(range.low));
    const Floats step = hn::Max(group.radius * splat(1 / (Levels::kZero + 0.5F)),
                                opposite * splat(1 / (Levels::kTop - Levels::kZero + 0.5F)));
    return grid_through_zero<Levels>(hn::IfThenElse(range.high > hn::Neg(range.low), hn::Neg(step), step));
  }

  HWY_INLINE Units choose_units() const {
    Floats widest = splat(0);
    Floats deepest = splat(0);
    for (const Grid& start : starts_) {
      widest = hn::Max(widest, hn::Abs(start.step));
      if constexpr (Levels::kHasMinimum) deepest = hn::Min(deepest, lowest_level(start));
    }
    const Floats scale = unit_for(widest);
    const Floats minimum = unit_for(hn::Neg(deepest));
    return {scale, minimum, splat(1) / scale, splat(1) / minimum};
  }

  // By least squares over the block. Where one column outweighs all the others, this moves a level right onto its
  // weight, which whole multiples cannot.
  HWY_INLINE Floats refit_minimum_unit(const Units& units, const Multiples* chosen) const {
    Floats greatest = splat(0);
    for (const Group<kSize>& group : groups_) greatest = hn::Max(greatest, group.root_unit);
    Floats covariance = splat(0);
    Floats variance = splat(1);
    for (size_t g = 0; g < kGroups; ++g) {
      Floats errors, shares;
      groups_[g].template sum_errors<Levels>(units.grid<Levels>(chosen[g]), errors, shares);
      const Floats root = groups_[g].root_unit / greatest;
      const Floats lever = root * root * chosen[g].minimum;
      covariance = hn::MulAdd(lever, errors, covariance);
      variance = hn::MulAdd(lever * chosen[g].minimum, shares, variance);
    }
    const Floats limit = units.minimum * splat(2.0F / Shape::kLimit);
    return round_to_f16(units.minimum - hn::Clamp(covariance / variance, hn::Neg(limit), limit));
  }

  // Never 0. F16's subnormals are so coarse that they must round up, or the largest multiple would fall short.
  static HWY_INLINE Floats unit_for(Floats largest) {
    return round_to_f16(largest / splat(kEffort.top_multiple) + splat(0x1.1p-25F));
  }

  Group<kSize> groups_[kGroups];
  Grid starts_[kGroups];
};

// Shape is as for MultipleSearch, and also names two efforts: kPlain, and kWeighted for when there is importance.
template <class Shape>
HWY_INLINE void search_super_block(const Batch& batch, SuperBlock<Shape::kGroupSize>& block) {
  if (batch.weighted) {
    SuperBlockSearch<Shape, Shape::kWeighted>::run(batch, block);
  } else {
    SuperBlockSearch<Shape, Shape::kPlain>::run(batch, block);
  }
}

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
