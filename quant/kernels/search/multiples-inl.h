// In a block of 256 weights, each group's step and minimum are small multiples of two F16 units. These searches
// compare the multiples themselves, since rounding a fitted step would lose much of the fit.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_MULTIPLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_MULTIPLES_INL_H
#undef TOGGUF_QUANT_KERNELS_MULTIPLES_INL_H
#else
#define TOGGUF_QUANT_KERNELS_MULTIPLES_INL_H
#endif

#include "quant/kernels/search/fit-inl.h"
#include "quant/kernels/search/phase-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// How grids are compared.
enum class Measure {
  kSquares,    // Group::cost
  kUnclipped,  // UnclippedCost: needs no minimum, and scales that only grow from the spanning grid's
  kPhases,     // Phases: needs a minimum, and ignores importance
};

struct Effort {
  Measure measure;
  // Large weights tend to meet large activations, so their errors count for more: see Group::weigh. With phases,
  // it is how many more times a group's extreme counts.
  float emphasis;
  Sweep overhangs;         // for fit_grid(); with none, the search starts from the grid that spans the group
  float top_multiple;      // what the block's largest starting step and minimum become
  Sweep scales;            // the multiples to try, relative to the starting step's
  int minimums = 1;        // how many to try for each scale, about the one that keeps the pivot in place
  float last_stretch = 0;  // with phases, the last scale tried is at least this many times the starting step's
  bool aims = false;       // with unclipped squares, also try the scales that suit the most important weight
};

struct Multiples {
  Floats scale;
  Floats minimum;
};

struct Units {
  Floats scale;
  Floats minimum;
  Floats per_scale;
  Floats per_minimum;

  template <class Levels>
  HWY_INLINE Grid grid(const Multiples& multiples) const {
    if constexpr (!Levels::kHasMinimum) return grid_through_zero<Levels>(multiples.scale * scale);
    return {multiples.scale * scale, splat(0), hn::Neg(multiples.minimum * minimum)};
  }
};

// The cheapest multiples so far in each lane. The first wins a tie.
template <class Levels>
struct BestMultiples {
  Multiples multiples;
  Floats cost;

  HWY_INLINE BestMultiples() : multiples{splat(1), splat(0)}, cost(hn::Inf(kF32)) {}
  HWY_INLINE void offer(Floats scale, Floats minimum, Floats other_cost) {
    const Mask better = other_cost < cost;
    cost = hn::Min(other_cost, cost);
    multiples.scale = hn::IfThenElse(better, scale, multiples.scale);
    if constexpr (Levels::kHasMinimum) multiples.minimum = hn::IfThenElse(better, minimum, multiples.minimum);
  }
};

template <class Shape>
HWY_INLINE Floats storable_multiple(Floats multiple, Floats least) {
  return hn::Round(hn::Clamp(multiple, least, splat(Shape::kLimit)));
}

// Chooses one group's multiples by squared error. Shape names the format's Levels, its kGroupSize, and kLimit, the
// largest multiple.
template <class Shape, const Effort& kEffort>
class MultipleSearch {
  using Levels = typename Shape::Levels;
  static constexpr size_t kSize = Shape::kGroupSize;

 public:
  HWY_INLINE MultipleSearch(const Group<kSize>& group, const Grid& start, const Units& units)
      : group_(group), start_(start), units_(units), wanted_(hn::Abs(start.step) * units.per_scale) {}

  HWY_INLINE Multiples run() const {
    if constexpr (kEffort.measure == Measure::kUnclipped) {
      return by_unclipped_squares();
    } else {
      return by_squares();
    }
  }

 private:
  using Choice = BestMultiples<Levels>;

  static HWY_INLINE Floats storable(Floats multiple, Floats least) { return storable_multiple<Shape>(multiple, least); }

  // A grid under half as wide as the group is no use, and could overflow the cost.
  HWY_INLINE Floats least_scale() const {
    return hn::Max(hn::MulAdd(group_.radius, units_.per_scale * splat(1.0F / Levels::kTop), splat(0.4F)), splat(1));
  }

  // Here and below, each step is done for every trial before the next, so that the processor overlaps the trials.
  HWY_INLINE Multiples by_squares() const {
    constexpr int kTrials = kEffort.scales.count * kEffort.minimums;
    const Floats least = least_scale();
    Multiples trials[kTrials];
    for (int s = 0; s < kEffort.scales.count; ++s) {
      const Floats scale = hn::CopySignToAbs(storable(wanted_ + splat(kEffort.scales[s]), least), start_.step);
      Floats minimum = splat(0);
      if constexpr (Levels::kHasMinimum) {
        const auto spread = static_cast<float>(kEffort.minimums - 1);
        const Floats centred = hn::MulSub(scale * units_.scale, start_.pivot, start_.value) * units_.per_minimum;
        minimum = hn::Round(clamp(centred - splat(spread / 2), 0, Shape::kLimit - spread));
      }
      for (int m = 0; m < kEffort.minimums; ++m, minimum += splat(1))
        trials[s * kEffort.minimums + m] = {scale, minimum};
    }
    Ruler rulers[kTrials];
    Floats costs[kTrials];
    for (int i = 0; i < kTrials; ++i) rulers[i] = group_.template ruler<Levels>(units_.grid<Levels>(trials[i]));
    for (int i = 0; i < kTrials; ++i) costs[i] = group_.template cost_in_steps<Levels>(rulers[i]);
    Choice best;
    for (int i = 0; i < kTrials; ++i) {
      const Floats step = trials[i].scale * units_.scale;
      best.offer(trials[i].scale, trials[i].minimum, costs[i] * (step * step));
    }
    return best.multiples;
  }

  HWY_INLINE Multiples by_unclipped_squares() const {
    const UnclippedCost<kSize> cost(group_);
    const Floats radius = group_.radius * units_.per_scale;
    const Floats first = storable(wanted_ + splat(kEffort.scales.first), splat(1));
    Floats scales[kEffort.scales.count], costs[kEffort.scales.count];
    Shorts gains[kEffort.scales.count];
    for (int s = 0; s < kEffort.scales.count; ++s) {
      const auto further = static_cast<int>(kEffort.scales[s] - kEffort.scales.first);
      scales[s] = hn::Min(first + splat(static_cast<float>(further)), splat(Shape::kLimit));
      gains[s] = phase_gain(radius / scales[s]);
    }
    for (int s = 0; s < kEffort.scales.count; ++s) costs[s] = cost.in_steps(gains[s]);
    Choice best;
    for (int s = 0; s < kEffort.scales.count; ++s) best.offer(scales[s], splat(0), costs[s] * (scales[s] * scales[s]));
    if (!kEffort.aims) return {hn::CopySignToAbs(best.multiples.scale, start_.step), splat(0)};

    // One column can outweigh all the others, and its weight is often so small that no nearby scale moves a level
    // onto it. So try the two scales that do, of which the finer clips.
    const Floats foremost = group_.foremost_magnitude() * units_.per_scale;
    const Floats level = hn::Floor(foremost / first);
    const Floats coarser = storable(foremost / hn::Max(level, splat(1)), first);
    best.offer(coarser, splat(0), cost.in_steps(phase_gain(radius / coarser)) * (coarser * coarser));
    Choice overall;
    for (const Floats size : {best.multiples.scale, storable(foremost / (level + splat(1)), least_scale())}) {
      const Floats scale = hn::CopySignToAbs(size, start_.step);
      overall.offer(scale, splat(0), group_.template cost<Levels>(units_.grid<Levels>({scale, splat(0)})));
    }
    return overall.multiples;
  }

  const Group<kSize>& group_;
  const Grid& start_;
  const Units& units_;
  Floats wanted_;  // the starting step, in units
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
