// Chooses a group's scale and minimum, the small integers that multiply a block's d and dmin. These searches compare
// the integers themselves, since rounding a fitted step would lose much of the fit.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_SCALE_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_SCALE_SEARCH_INL_H
#undef TOGGUF_QUANT_KERNELS_SCALE_SEARCH_INL_H
#else
#define TOGGUF_QUANT_KERNELS_SCALE_SEARCH_INL_H
#endif

#include "quant/kernels/search/fit-inl.h"
#include "quant/kernels/search/fraction-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// How grids are compared.
enum class Measure {
  kSquares,    // Group::cost
  kUnclipped,  // UnclippedCost: needs no minimum, and scales that only grow from the spanning grid's
  kFractions,  // Fractions: needs a minimum, and ignores importance
};

// How a format is searched. A change is judged by kernel_bench's error and speed beside ggml's, and by
// scripts/kl-divergence.
struct Effort {
  Measure measure;
  // Large weights tend to meet large activations, so their errors count for more: see Group::weigh. With fractions,
  // it is how many more times a group's extreme counts.
  float emphasis;
  Sweep clips;             // for fit_grid(); with none, the search starts from the grid that spans the group
  float top_scale;         // what the block's largest starting step and minimum become, over d and dmin
  Sweep scales;            // to try, relative to the starting step over d
  int minimums = 1;        // how many to try for each scale, about the one that keeps the pivot in place
  float last_stretch = 0;  // with fractions, the last scale tried is at least this many times the starting step's
  bool aims = false;       // with unclipped squares, also try the scales that suit the most important weight
};

struct ScaleMin {
  Floats scale;
  Floats minimum;
};

// A block's d and dmin, and their reciprocals.
struct Dm {
  Floats d;
  Floats dmin;
  Floats per_d;
  Floats per_dmin;

  template <class Levels>
  HWY_INLINE Grid grid(const ScaleMin& scale_min) const {
    if constexpr (!Levels::kHasMinimum) return grid_through_zero<Levels>(scale_min.scale * d);
    return {scale_min.scale * d, splat(0), hn::Neg(scale_min.minimum * dmin)};
  }
};

// The cheapest so far in each lane. The first wins a tie.
template <class Levels>
struct BestScaleMin {
  ScaleMin scale_min;
  Floats cost;

  HWY_INLINE BestScaleMin() : scale_min{splat(1), splat(0)}, cost(hn::Inf(kF32)) {}
  HWY_INLINE void offer(Floats scale, Floats minimum, Floats other_cost) {
    const Mask better = other_cost < cost;
    cost = hn::Min(other_cost, cost);
    scale_min.scale = hn::IfThenElse(better, scale, scale_min.scale);
    if constexpr (Levels::kHasMinimum) scale_min.minimum = hn::IfThenElse(better, minimum, scale_min.minimum);
  }
};

template <class Shape>
HWY_INLINE Floats storable_scale(Floats wanted, Floats least) {
  return hn::Round(hn::Clamp(wanted, least, splat(Shape::kLimit)));
}

// Chooses one group's scale and minimum by squared error. Shape names the format's Levels, its kGroupSize, and kLimit,
// the largest scale.
template <class Shape, const Effort& kEffort>
class ScaleSearch {
  using Levels = typename Shape::Levels;
  static constexpr size_t kSize = Shape::kGroupSize;

 public:
  HWY_INLINE ScaleSearch(const Group<kSize>& group, const Grid& start, const Dm& dm)
      : group_(group), start_(start), dm_(dm), wanted_(hn::Abs(start.step) * dm.per_d) {}

  HWY_INLINE ScaleMin run() const {
    if constexpr (kEffort.measure == Measure::kUnclipped) {
      return by_unclipped_squares();
    } else {
      return by_squares();
    }
  }

 private:
  using Choice = BestScaleMin<Levels>;

  static HWY_INLINE Floats storable(Floats wanted, Floats least) { return storable_scale<Shape>(wanted, least); }

  // A grid under half as wide as the group is no use, and could overflow the cost.
  HWY_INLINE Floats least_scale() const {
    return hn::Max(hn::MulAdd(group_.radius, dm_.per_d * splat(1.0F / Levels::kTop), splat(0.4F)), splat(1));
  }

  // Here and below, each step is done for every trial before the next, so that the processor overlaps the trials.
  HWY_INLINE ScaleMin by_squares() const {
    constexpr int kTrials = kEffort.scales.count * kEffort.minimums;
    const Floats least = least_scale();
    ScaleMin trials[kTrials];
    for (int s = 0; s < kEffort.scales.count; ++s) {
      const Floats scale = hn::CopySignToAbs(storable(wanted_ + splat(kEffort.scales[s]), least), start_.step);
      Floats minimum = splat(0);
      if constexpr (Levels::kHasMinimum) {
        const auto spread = static_cast<float>(kEffort.minimums - 1);
        const Floats centred = hn::MulSub(scale * dm_.d, start_.pivot, start_.value) * dm_.per_dmin;
        minimum = hn::Round(clamp(centred - splat(spread / 2), 0, Shape::kLimit - spread));
      }
      for (int m = 0; m < kEffort.minimums; ++m, minimum += splat(1))
        trials[s * kEffort.minimums + m] = {scale, minimum};
    }
    PositionMap maps[kTrials];
    Floats costs[kTrials];
    for (int i = 0; i < kTrials; ++i) maps[i] = group_.template position_map<Levels>(dm_.grid<Levels>(trials[i]));
    for (int i = 0; i < kTrials; ++i) costs[i] = group_.template cost_in_steps<Levels>(maps[i]);
    Choice best;
    for (int i = 0; i < kTrials; ++i) {
      const Floats step = trials[i].scale * dm_.d;
      best.offer(trials[i].scale, trials[i].minimum, costs[i] * (step * step));
    }
    return best.scale_min;
  }

  HWY_INLINE ScaleMin by_unclipped_squares() const {
    const UnclippedCost<kSize> cost(group_);
    const Floats radius = group_.radius * dm_.per_d;
    const Floats first = storable(wanted_ + splat(kEffort.scales.first), splat(1));
    Floats scales[kEffort.scales.count], costs[kEffort.scales.count];
    Shorts gains[kEffort.scales.count];
    for (int s = 0; s < kEffort.scales.count; ++s) {
      const auto further = static_cast<int>(kEffort.scales[s] - kEffort.scales.first);
      scales[s] = hn::Min(first + splat(static_cast<float>(further)), splat(Shape::kLimit));
      gains[s] = fraction_gain(radius / scales[s]);
    }
    for (int s = 0; s < kEffort.scales.count; ++s) costs[s] = cost.in_steps(gains[s]);
    Choice best;
    for (int s = 0; s < kEffort.scales.count; ++s) best.offer(scales[s], splat(0), costs[s] * (scales[s] * scales[s]));
    if (!kEffort.aims) return {hn::CopySignToAbs(best.scale_min.scale, start_.step), splat(0)};

    // One column can outweigh all the others, and its weight is often so small that no nearby scale moves a level
    // onto it. So try the two scales that do, of which the finer clips.
    const Floats foremost = group_.foremost_magnitude() * dm_.per_d;
    const Floats level = hn::Floor(foremost / first);
    const Floats coarser = storable(foremost / hn::Max(level, splat(1)), first);
    best.offer(coarser, splat(0), cost.in_steps(fraction_gain(radius / coarser)) * (coarser * coarser));
    Choice overall;
    for (const Floats size : {best.scale_min.scale, storable(foremost / (level + splat(1)), least_scale())}) {
      const Floats scale = hn::CopySignToAbs(size, start_.step);
      overall.offer(scale, splat(0), group_.template cost<Levels>(dm_.grid<Levels>({scale, splat(0)})));
    }
    return overall.scale_min;
  }

  const Group<kSize>& group_;
  const Grid& start_;
  const Dm& dm_;
  Floats wanted_;  // the starting step over d
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
