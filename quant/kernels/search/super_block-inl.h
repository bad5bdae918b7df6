// The search for a block of 256 weights: a starting grid for each group, d and dmin from those, then each group's scale
// and minimum, and last its levels.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#undef TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#else
#define TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#endif

#include "quant/kernels/search/fraction_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// A weight is d * scales[g] * (qs[i] - Levels::kZero) - dmin * mins[g].
template <size_t kGroupSize>
struct SuperBlock {
  static constexpr size_t kGroups = 256 / kGroupSize;

  Floats d;
  Floats dmin;
  Floats scales[kGroups];
  Floats mins[kGroups];
  Words qs[64];  // a byte each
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
    Dm dm = search.choose_dm();
    ScaleMin chosen[kGroups];
    if constexpr (kEffort.measure == Measure::kFractions) {
      FractionSearch<Shape, kEffort>::run(batch, search.groups_, search.starts_, dm, chosen);
    } else {
      for (size_t g = 0; g < kGroups; ++g) {
        batch.prefetch_next<kGroups>(g);
        chosen[g] = ScaleSearch<Shape, kEffort>(search.groups_[g], search.starts_[g], dm).run();
      }
    }
    if constexpr (Levels::kHasMinimum && kEffort.measure == Measure::kSquares) {
      if (batch.weighted) dm.dmin = search.refit_dmin(dm, chosen);
    }
    block.d = dm.d;
    block.dmin = dm.dmin;
    PositionMap maps[kGroups];
    for (size_t g = 0; g < kGroups; ++g)
      maps[g] = search.groups_[g].template position_map<Levels>(dm.grid<Levels>(chosen[g]));
    for (size_t g = 0; g < kGroups; ++g) {
      search.groups_[g].template round_to_levels<Levels>(maps[g], block.qs + g * kSize / 4);
      block.scales[g] = zero_if_nearer<Levels>(chosen[g].scale, search.groups_[g].radius, dm.d);
      block.mins[g] = chosen[g].minimum;
    }
  }

  // `deepest` is the block's lowest weight, or 0.
  static HWY_INLINE Range bounds_of(const Range& range, Floats deepest) {
    Range bounds = bounds_for<Levels>(range);
    if constexpr (Levels::kHasMinimum) {
      // No grid starts above 0, and one narrower than twice dmin could miss the weights altogether.
      bounds.low = hn::Min(bounds.low, splat(0));
      bounds.high = hn::Max(bounds.high, hn::NegMulAdd(deepest, splat(2.0F / Shape::kLimit), bounds.low));
    }
    return bounds;
  }

  static HWY_INLINE Grid starting_grid(const Group<kSize>& group, const Range& range) {
    return kEffort.clips.count == 0 ? spanning_grid(group, range)
                                    : fit_grid<Levels>(group, range, kEffort.clips, group.radius * splat(0.05F));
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
      group.template load<Levels::kHasMinimum>(weights + g * kSize, bounds_of(ranges[g], deepest));
      if (kEffort.measure != Measure::kFractions) group.weigh(kEffort.emphasis, batch, g * kSize);
      starts_[g] = starting_grid(group, ranges[g]);
    }
    if constexpr (Levels::kTop == 3) start_ternary_groups();
  }

  // Three values on four levels that span them miss the middle one, so these leave the top level unused.
  HWY_INLINE void start_ternary_groups() {
    const Mask candidates = groups_[0].lies_on_ends_and_middle();
    if (hn::AllFalse(kF32, candidates)) return;
    for (size_t g = 0; g < kGroups; ++g) {
      const Mask ternary = hn::And(candidates, hn::And(groups_[g].lies_on_ends_and_middle(), groups_[g].has_middle()));
      const Grid grid = grid_within<Levels>(groups_[g], 0, -1);
      starts_[g] = {hn::IfThenElse(ternary, grid.step, starts_[g].step),
                    hn::IfThenElse(ternary, grid.pivot, starts_[g].pivot),
                    hn::IfThenElse(ternary, grid.value, starts_[g].value)};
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

  HWY_INLINE Dm choose_dm() const {
    Floats widest = splat(0);
    Floats deepest = splat(0);
    for (const Grid& start : starts_) {
      widest = hn::Max(widest, hn::Abs(start.step));
      if constexpr (Levels::kHasMinimum) deepest = hn::Min(deepest, lowest_level(start));
    }
    const Floats d = d_for(widest);
    const Floats dmin = d_for(hn::Neg(deepest));
    return {.d = d, .dmin = dmin, .per_d = splat(1) / d, .per_dmin = splat(1) / dmin};
  }

  // By least squares over the block. Where one column outweighs all the others, this moves a level right onto its
  // weight, which whole minimums cannot.
  HWY_INLINE Floats refit_dmin(const Dm& dm, const ScaleMin* chosen) const {
    Floats greatest = splat(0);
    for (const Group<kSize>& group : groups_) greatest = hn::Max(greatest, group.greatest_root);
    Floats covariance = splat(0);
    Floats variance = splat(1);
    for (size_t g = 0; g < kGroups; ++g) {
      Floats errors, shares;
      groups_[g].template sum_errors<Levels>(dm.grid<Levels>(chosen[g]), errors, shares);
      const Floats root = groups_[g].greatest_root / greatest;
      const Floats lever = root * root * chosen[g].minimum;
      covariance = hn::MulAdd(lever, errors, covariance);
      variance = hn::MulAdd(lever * chosen[g].minimum, shares, variance);
    }
    const Floats limit = dm.dmin * splat(2.0F / Shape::kLimit);
    return round_to_f16(dm.dmin - hn::Clamp(covariance / variance, hn::Neg(limit), limit));
  }

  // Never 0. F16's subnormals are so coarse that they must round up, or the largest scale would fall short.
  static HWY_INLINE Floats d_for(Floats largest) {
    return round_to_f16(largest / splat(kEffort.top_scale) + splat(0x1.1p-25F));
  }

  Group<kSize> groups_[kGroups];
  Grid starts_[kGroups];
};

// Shape is as for ScaleSearch, and also names two efforts: kPlain, and kWeighted for when there is importance.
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
