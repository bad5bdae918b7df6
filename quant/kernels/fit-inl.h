// The search for a group's grid when its step and minimum may take any value.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_FIT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FIT_INL_H
#undef TOGGUF_QUANT_KERNELS_FIT_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FIT_INL_H
#endif

#include "quant/kernels/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// `count` values, `stride` apart.
struct Sweep {
  float first = 0;
  float stride = 0;
  int count = 0;

  constexpr float operator[](int index) const { return first + stride * static_cast<float>(index); }
};

// What a group is normalized to: its own range, or one even about 0 for a format with no minimum.
template <class Levels>
HWY_INLINE Range bounds_for(const Range& range) {
  if constexpr (Levels::kHasMinimum) return range;
  const Floats magnitude = hn::Max(hn::Abs(range.low), hn::Abs(range.high));
  return {hn::Neg(magnitude), magnitude};
}

// The weight of greatest magnitude, never quite 0.
HWY_INLINE Floats extreme_of(const Range& range) {
  const Floats low = hn::Min(range.low, splat(-kNegligible));
  return hn::IfThenElse(range.high > hn::Neg(low), range.high, low);
}

template <class Levels>
HWY_INLINE Grid grid_through_zero(Floats step) {
  return {step, splat(Levels::kZero), splat(0)};
}

// The grid that the group's bounds overhang by so many steps at each end.
template <class Levels, size_t kSize>
HWY_INLINE Grid grid_within(const Group<kSize>& group, float below, float above) {
  return {group.radius * splat(2 / (Levels::kTop + below + above)), splat((Levels::kTop + above - below) / 2),
          group.middle};
}

// Rounds the weights to `trial`, then offers the grid that fits those levels best, by a regression of the rounding
// errors on the levels. One pass gathers its sums.
template <class Levels, size_t kSize>
HWY_INLINE void offer_refitted(const Group<kSize>& group, const Grid& trial, Floats highest_minimum, BestGrid& best) {
  constexpr int kOrigin = Levels::kHasMinimum ? kSpan / 2 : Levels::kZero * Levels::kUnit;
  constexpr float kOne = 4096;  // what `one` below stands for, in positions
  const Ruler ruler = group.template ruler<Levels>(trial);
  DotProduct error_error, error_level, level_level, one_error, one_level, one_one;
  HWY_UNROLL(2)
  for (size_t i = 0; i < kSize / 2; ++i) {
    const Shorts position = ruler.position(group.weights[i]);
    const Shorts nearest = Levels::nearest_position(position);
    const Shorts error = hn::MulFixedPoint15(position - nearest, group.roots[i]);
    const Shorts level = hn::MulFixedPoint15(nearest - shorts(kOrigin), group.roots[i]);
    error_error.add(error, error);
    error_level.add(error, level);
    level_level.add(level, level);
    if constexpr (Levels::kHasMinimum) {
      const Shorts one = hn::ShiftRight<3>(group.roots[i]);
      one_error.add(one, error);
      one_level.add(one, level);
      one_one.add(one, one);
    }
  }

  Grid fitted = trial;
  Floats squares = error_error.total();
  Floats covariance = error_level.total();
  Floats variance = hn::MulAdd(level_level.total(), splat(1 + 0x1p-16F), splat(1));  // positive even if levels agree
  if constexpr (Levels::kHasMinimum) {
    const Floats share = splat(1) / one_one.total();
    const Floats mean_error = one_error.total() * share;
    const Floats mean_level = one_level.total() * share;
    squares = hn::NegMulAdd(mean_error, one_error.total(), squares);
    covariance = hn::NegMulAdd(mean_error, one_level.total(), covariance);
    variance = hn::NegMulAdd(mean_level, one_level.total(), variance);
    fitted.pivot = hn::MulAdd(mean_level, splat(kOne / Levels::kUnit), splat(float{kOrigin} / Levels::kUnit));
    const Floats steps_up = hn::MulAdd(mean_error, splat(kOne / Levels::kUnit), fitted.pivot - trial.pivot);
    fitted.value = hn::MulAdd(steps_up, trial.step, trial.value);
  }
  const Floats slope = clamp(covariance / variance, -0.25F, 0.25F);
  fitted.step = hn::MulAdd(slope, trial.step, trial.step);
  squares = hn::MulAdd(slope, hn::MulSub(slope, variance, covariance + covariance), squares);
  Floats cost = squares * (trial.step * trial.step);
  if constexpr (Levels::kHasMinimum) cost = hn::IfThenElse(lowest_level(fitted) > highest_minimum, hn::Inf(kF32), cost);
  best.offer(fitted, cost);
}

// Tries the grids that the weights overhang by each of `overhangs`, in steps: at either end if there is a minimum,
// else at the end of the greatest magnitude. A negative overhang leaves room.
template <class Levels, size_t kSize>
HWY_NOINLINE Grid fit_grid(const Group<kSize>& group, const Range& range, Sweep overhangs, Floats highest_minimum) {
  if constexpr (Levels::kHasMinimum) {
    BestGrid best(grid_within<Levels>(group, 0, 0));
    for (int below = 0; below < overhangs.count; ++below) {
      for (int above = 0; above < overhangs.count; ++above) {
        const Grid trial = grid_within<Levels>(group, overhangs[below], overhangs[above]);
        offer_refitted<Levels>(group, trial, highest_minimum, best);
      }
    }
    return best.grid;
  } else {
    // The side below 0 is the longer, so the extreme usually belongs there, whatever its sign.
    constexpr float kReaches[] = {-Levels::kZero, Levels::kTop - Levels::kZero};
    const Floats extreme = extreme_of(range);
    BestGrid best(grid_through_zero<Levels>(extreme / splat(kReaches[0])));
    for (int side = 0; side < (Levels::kLopsided ? 2 : 1); ++side) {
      for (int i = 0; i < overhangs.count; ++i) {
        const float reach = kReaches[side] + (side == 0 ? -overhangs[i] : overhangs[i]);
        offer_refitted<Levels>(group, grid_through_zero<Levels>(extreme * splat(1 / reach)), highest_minimum, best);
      }
    }
    return best.grid;
  }
}

// A block of 32 weights whose step, and minimum if it has one, are F16 values.
struct SmallBlock {
  Floats step;
  Floats minimum;
  Words levels[8];  // a byte each
};

template <class Levels>
HWY_INLINE SmallBlock search_small_block(const Batch& batch, float emphasis, Sweep overhangs) {
  Floats weights[32];
  load_transposed(batch.weights, 0, 32, weights);
  const Range range = range_of<32>(weights);
  Group<32> group;
  group.load(weights, bounds_for<Levels>(range), emphasis);
  if (batch.weighted) group.weigh(batch.importance, 0);

  Grid grid = fit_grid<Levels>(group, range, overhangs, hn::Inf(kF32));
  grid.step = round_to_f16(hn::CopySignToAbs(hn::Max(hn::Abs(grid.step), splat(0x1p-24F)), grid.step));
  SmallBlock block{grid.step, round_to_f16(lowest_level(grid))};
  if constexpr (Levels::kHasMinimum) grid = {block.step, splat(0), block.minimum};
  group.template round_to_levels<Levels>(grid, block.levels);
  return block;
}

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
