// The search for a group's grid when its step and minimum may take any value.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_FIT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FIT_INL_H
#undef TOGGUF_QUANT_KERNELS_FIT_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FIT_INL_H
#endif

#include "quant/kernels/search/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// `count` values from `first` on: about `stride` apart, with each gap twice `growth` wider than the last.
struct Sweep {
  float first = 0;
  float stride = 0;
  int count = 0;
  float growth = 0;

  constexpr float operator[](int index) const {
    const auto turn = static_cast<float>(index);
    return first + (stride + growth * turn) * turn;
  }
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

// The grid with these clips at its two ends.
template <class Levels, size_t kSize>
HWY_INLINE Grid grid_within(const Group<kSize>& group, float below, float above) {
  return {group.radius * splat(2 / (Levels::kTop + below + above)), splat((Levels::kTop + above - below) / 2),
          group.middle};
}

inline constexpr int kMostTrials = 25;

// Rounds a group to a trial grid and finds the grid that fits those levels best, by regressing the rounding errors
// on the levels. A level is the weight less its error, so each trial needs only three sums over the errors.
template <class Levels, size_t kSize>
class Refitter {
 public:
  HWY_INLINE Refitter(const Group<kSize>& group, Floats highest_minimum)
      : group_(group), highest_minimum_(highest_minimum) {
    DotProduct weight_weight, weight_one, one_one;
    for (size_t i = 0; i < kSize / 2; ++i) {
      ones_[i] = hn::ShiftRight<3>(group.roots[i]);
      weights_[i] = hn::MulFixedPoint15(group.weights[i], ones_[i]);
      weight_weight.add(weights_[i], weights_[i]);
      weight_one.add(weights_[i], ones_[i]);
      one_one.add(ones_[i], ones_[i]);
    }
    per_one_ = splat(1) / one_one.total();
    mean_ = Levels::kHasMinimum ? weight_one.total() * per_one_ : splat(0);
    // The excess keeps the levels' variance positive even where they all agree.
    spread_ =
        hn::NegMulAdd(mean_, weight_one.total(), hn::MulAdd(weight_weight.total(), splat(1 + 0x1p-14F), splat(8)));
  }

  // Each step is done for every trial before the next, so that the processor overlaps the trials.
  HWY_INLINE Grid best_of(const Grid* trials, int count, const Grid& fallback) const {
    PositionMap maps[kMostTrials];
    ErrorSums sums[kMostTrials];
    Refit refits[kMostTrials];
    for (int i = 0; i < count; ++i) maps[i] = group_.template position_map<Levels>(trials[i]);
    for (int i = 0; i < count; ++i) sums[i] = sum_errors(maps[i]);
    for (int i = 0; i < count; ++i) refits[i] = refit(trials[i], sums[i]);
    BestGrid best(fallback);
    for (int i = 0; i < count; ++i) best.offer(refits[i].grid, cost_of(trials[i], refits[i]));
    return best.grid;
  }

 private:
  static constexpr float kOne = 4096;

  // Of the errors times themselves, the weights and the roots.
  struct ErrorSums {
    Floats squares;
    Floats with_weights;
    Floats with_ones;
  };

  struct Refit {
    Grid grid;
    Floats squares;  // in the trial's steps
  };

  HWY_INLINE ErrorSums sum_errors(const PositionMap& map) const {
    DotProduct error_error, error_weight, error_one;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kSize / 2; ++i) {
      const Shorts position = map.position(group_.weights[i]);
      const Shorts error = hn::MulFixedPoint15(position - Levels::nearest_position(position), group_.roots[i]);
      error_error.add(error, error);
      error_weight.add(error, weights_[i]);
      if constexpr (Levels::kHasMinimum) error_one.add(error, ones_[i]);
    }
    return {error_error.total(), error_weight.total(), error_one.total()};
  }

  HWY_INLINE Refit refit(const Grid& trial, const ErrorSums& sums) const {
    Grid fitted = trial;
    const Floats per_step = splat(1) / trial.step;
    Floats squares = sums.squares;
    Floats with_weights = sums.with_weights;
    if constexpr (Levels::kHasMinimum) {
      const Floats mean_error = sums.with_ones * per_one_;
      squares = hn::NegMulAdd(mean_error, sums.with_ones, squares);
      with_weights = hn::NegMulAdd(mean_, sums.with_ones, with_weights);
      fitted.value = hn::MulAdd(mean_, group_.radius, group_.middle);
      fitted.pivot = hn::NegMulAdd(mean_error, splat(kOne / Levels::kPerStep),
                                   hn::MulAdd(fitted.value - trial.value, per_step, trial.pivot));
    }
    const Floats gain = group_.radius * splat(Levels::kPerStep / kOne) * per_step;  // from weights_ to positions
    const Floats covariance = hn::MulSub(gain, with_weights, squares);
    const Floats variance = hn::MulSub(gain, hn::MulSub(gain, spread_, with_weights), covariance);
    const Floats slope = clamp(covariance / hn::Max(variance, splat(1)), -0.25F, 0.25F);
    fitted.step = hn::MulAdd(slope, trial.step, trial.step);
    return {fitted, hn::MulAdd(slope, hn::MulSub(slope, variance, covariance + covariance), squares)};
  }

  HWY_INLINE Floats cost_of(const Grid& trial, const Refit& refit) const {
    const Floats cost = refit.squares * (trial.step * trial.step);
    if constexpr (!Levels::kHasMinimum) return cost;
    return hn::IfThenElse(lowest_level(refit.grid) > highest_minimum_, hn::Inf(kF32), cost);
  }

  const Group<kSize>& group_;
  Floats highest_minimum_;
  Shorts ones_[kSize / 2];     // kOne times each root
  Shorts weights_[kSize / 2];  // that times each weight
  Floats per_one_;
  Floats mean_;  // in radii from the middle
  Floats spread_;
};

// Tries each of `clips`: at either end if there is a minimum, else at the end of the greatest magnitude.
template <class Levels, size_t kSize>
HWY_NOINLINE Grid fit_grid(const Group<kSize>& group, const Range& range, Sweep clips, Floats highest_minimum) {
  const Refitter<Levels, kSize> refitter(group, highest_minimum);
  Grid trials[kMostTrials];
  int count = 0;
  if constexpr (Levels::kHasMinimum) {
    HWY_ASSERT(clips.count * clips.count <= kMostTrials);
    for (int below = 0; below < clips.count; ++below) {
      for (int above = 0; above < clips.count; ++above) {
        trials[count++] = grid_within<Levels>(group, clips[below], clips[above]);
      }
    }
    return refitter.best_of(trials, count, grid_within<Levels>(group, 0, 0));
  } else {
    // The side below 0 is the longer, so the extreme usually belongs there, whatever its sign.
    constexpr float kReaches[] = {-Levels::kZero, Levels::kTop - Levels::kZero};
    constexpr int kSides = Levels::kLopsided ? 2 : 1;
    HWY_ASSERT(kSides * clips.count <= kMostTrials);
    const Floats extreme = extreme_of(range);
    for (int side = 0; side < kSides; ++side) {
      for (int i = 0; i < clips.count; ++i) {
        const float reach = kReaches[side] + (side == 0 ? -clips[i] : clips[i]);
        trials[count++] = grid_through_zero<Levels>(extreme * splat(1 / reach));
      }
    }
    return refitter.best_of(trials, count, grid_through_zero<Levels>(extreme / splat(kReaches[0])));
  }
}

// Lopsided levels have none at 0. Weights that lie within d of it are better off with a scale of 0.
template <class Levels>
HWY_INLINE Floats zero_if_nearer(Floats scale, Floats radius, Floats d) {
  return Levels::kLopsided ? hn::IfThenZeroElse(radius < d, scale) : scale;
}

// A block of 32 weights. Its d, and its m if it has one, are F16 values.
struct SmallBlock {
  Floats d;
  Floats m;
  Words qs[8];  // a byte each
};

template <class Levels>
HWY_INLINE SmallBlock search_small_block(const Floats* weights, const Batch& batch, float emphasis, Sweep clips) {
  const Range range = range_of<32>(weights);
  Group<32> group;
  group.load<Levels::kHasMinimum>(weights, bounds_for<Levels>(range));
  group.weigh(emphasis, batch, 0);

  Grid grid = fit_grid<Levels>(group, range, clips, hn::Inf(kF32));
  grid.step = round_to_f16(hn::CopySignToAbs(hn::Max(hn::Abs(grid.step), splat(0x1p-24F)), grid.step));
  SmallBlock block{grid.step, round_to_f16(lowest_level(grid))};
  block.d = zero_if_nearer<Levels>(block.d, group.radius, hn::Abs(block.d));
  if constexpr (Levels::kHasMinimum) grid = {block.d, splat(0), block.m};
  group.template round_to_levels<Levels>(group.template position_map<Levels>(grid), block.qs);
  return block;
}

template <class Levels>
HWY_INLINE SmallBlock search_small_block(const Batch& batch, float emphasis, Sweep clips) {
  Floats weights[32];
  batch.load_weights(0, 32, weights);
  return search_small_block<Levels>(weights, batch, emphasis, clips);
}

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
