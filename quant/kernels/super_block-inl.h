// The search for a block of 256 weights, whose groups' steps and minimums are small multiples of two F16 units.
// It compares the multiples themselves by their true cost, where rounding a fitted step would lose much of the fit.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#undef TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#else
#define TOGGUF_QUANT_KERNELS_SUPER_BLOCK_INL_H
#endif

#include "quant/kernels/fit-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

struct Effort {
  float emphasis = 0;       // see Group::load
  Sweep overhangs;          // for fit_grid(); with none, the search starts from the grid that spans the group
  float top_scale = 0;      // the multiple that the block's largest starting step becomes
  float top_minimum = 0;    // likewise for the minimums
  Sweep scales;             // multiples to try, relative to the starting step's
  Sweep minimums{0, 0, 1};  // for each of those, relative to the minimum that keeps the pivot in place
};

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

// A group's whole multiples.
struct Multiples {
  Floats scale;
  Floats minimum;
};

// Shape names the format's Levels, its kGroupSize, and kLimit, the largest multiple that it stores.
template <class Shape>
class SuperBlockSearch {
  using Levels = typename Shape::Levels;
  static constexpr size_t kSize = Shape::kGroupSize;
  static constexpr size_t kGroups = 256 / kSize;

 public:
  static HWY_NOINLINE void run(const Batch& batch, const Effort& effort, SuperBlock<kSize>& block) {
    SuperBlockSearch search;
    search.load(batch, effort);
    search.choose_units(effort);
    block.unit = search.unit_;
    block.minimum_unit = search.minimum_unit_;
    for (size_t g = 0; g < kGroups; ++g) {
      const Multiples chosen = search.choose_multiples(g, effort);
      block.scales[g] = chosen.scale;
      block.minimums[g] = chosen.minimum;
    }
    for (size_t g = 0; g < kGroups; ++g) {
      const Grid grid = search.grid_of({block.scales[g], block.minimums[g]});
      search.groups_[g].template round_to_levels<Levels>(grid, block.levels + g * kSize / 4);
    }
  }

 private:
  HWY_INLINE void load(const Batch& batch, const Effort& effort) {
    Floats weights[256];
    Floats deepest = splat(0);
    for (size_t g = 0; g < kGroups; ++g) {
      load_transposed(batch.weights, g * kSize, kSize, weights + g * kSize);
      ranges_[g] = range_of<kSize>(weights + g * kSize);
      deepest = hn::Min(deepest, ranges_[g].low);
    }
    for (size_t g = 0; g < kGroups; ++g) {
      Range bounds = bounds_for<Levels>(ranges_[g]);
      if constexpr (Levels::kHasMinimum) {
        // No grid starts above 0, and one narrower than two units of the minimum could miss the weights altogether.
        bounds.low = hn::Min(bounds.low, splat(0));
        bounds.high = hn::Max(bounds.high, hn::NegMulAdd(deepest, splat(2.0F / Shape::kLimit), bounds.low));
      }
      groups_[g].load(weights + g * kSize, bounds, effort.emphasis);
      if (batch.weighted) groups_[g].weigh(batch.importance, g * kSize);
      starts_[g] = effort.overhangs.count == 0
                       ? spanning_grid(g)
                       : fit_grid<Levels>(groups_[g], ranges_[g], effort.overhangs, groups_[g].radius * splat(0.05F));
    }
  }

  // With no minimum, this is the finest grid that leaves every weight within half a step of a level.
  HWY_INLINE Grid spanning_grid(size_t g) const {
    if constexpr (Levels::kHasMinimum) return grid_within<Levels>(groups_[g], 0, 0);
    const Floats extreme = extreme_of(ranges_[g]);
    const Floats opposite = hn::Min(ranges_[g].high, hn::Neg(ranges_[g].low));
    const Floats step = hn::Max(hn::Abs(extreme) * splat(1 / (Levels::kZero + 0.5F)),
                                opposite * splat(1 / (Levels::kTop - Levels::kZero + 0.5F)));
    return grid_through_zero<Levels>(hn::CopySignToAbs(step, hn::Neg(extreme)));
  }

  HWY_INLINE void choose_units(const Effort& effort) {
    Floats widest = splat(0);
    Floats deepest = splat(0);
    for (const Grid& start : starts_) {
      widest = hn::Max(widest, hn::Abs(start.step));
      deepest = hn::Min(deepest, lowest_level(start));
    }
    unit_ = unit_for(widest / splat(effort.top_scale));
    minimum_unit_ = Levels::kHasMinimum ? unit_for(deepest / splat(-effort.top_minimum)) : splat(1);
  }

  // Never 0. Subnormals are so coarse that they must round up, or the largest multiple would fall short.
  static HWY_INLINE Floats unit_for(Floats wanted) { return round_to_f16(wanted + splat(0x1.1p-25F)); }

  HWY_INLINE Grid grid_of(const Multiples& multiples) const {
    if constexpr (!Levels::kHasMinimum) return grid_through_zero<Levels>(multiples.scale * unit_);
    return {multiples.scale * unit_, splat(0), hn::Neg(multiples.minimum * minimum_unit_)};
  }

  // Keeps the cheapest multiples in each lane. The first wins a tie.
  struct Choice {
    Multiples multiples;
    Floats cost;

    HWY_INLINE void offer(const Multiples& other, Floats other_cost) {
      const Mask better = other_cost < cost;
      cost = hn::Min(other_cost, cost);
      multiples.scale = hn::IfThenElse(better, other.scale, multiples.scale);
      if constexpr (Levels::kHasMinimum) multiples.minimum = hn::IfThenElse(better, other.minimum, multiples.minimum);
    }
  };

  HWY_INLINE Multiples choose_multiples(size_t g, const Effort& effort) const {
    const Grid& start = starts_[g];
    const Floats wanted = hn::Abs(start.step) / unit_;
    const Floats per_minimum_unit = splat(1) / minimum_unit_;
    // A grid under half as wide as the group is no use, and could overflow the cost.
    const Floats least =
        hn::Max(hn::MulAdd(hn::Abs(spanning_grid(g).step) / unit_, splat(0.5F), splat(0.4F)), splat(1));
    Choice best{{splat(1), splat(0)}, hn::Inf(kF32)};
    for (int s = 0; s < effort.scales.count; ++s) {
      const Floats size = hn::Round(hn::Min(hn::Max(wanted + splat(effort.scales[s]), least), splat(Shape::kLimit)));
      const Floats scale = Levels::kHasMinimum ? size : hn::CopySignToAbs(size, start.step);
      const Floats centred = hn::MulSub(scale * unit_, start.pivot, start.value) * per_minimum_unit;
      for (int m = 0; m < (Levels::kHasMinimum ? effort.minimums.count : 1); ++m) {
        const Multiples trial{scale, hn::Round(clamp(centred + splat(effort.minimums[m]), 0, Shape::kLimit))};
        best.offer(trial, groups_[g].template cost<Levels>(grid_of(trial)));
      }
    }
    return best.multiples;
  }

  Group<kSize> groups_[kGroups];
  Range ranges_[kGroups];
  Grid starts_[kGroups];
  Floats unit_;
  Floats minimum_unit_;
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
