// Chooses a block's scales and minimums by fractions: for each scale, they point to the one minimum worth trying.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_FRACTION_SEARCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FRACTION_SEARCH_INL_H
#undef TOGGUF_QUANT_KERNELS_FRACTION_SEARCH_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FRACTION_SEARCH_INL_H
#endif

#include "quant/kernels/search/scale_search-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// One trial is a chain of dependent steps, too long for a processor to overlap with the next. So each link is done for
// all the trials of several groups before the following one.
//
// A shift is how many steps lower a grid lies than the centred one, on which the group's middle is half a step from a
// level.
template <class Shape, const Effort& kEffort>
class FractionSearch {
  using Levels = typename Shape::Levels;
  static constexpr size_t kSize = Shape::kGroupSize;
  static constexpr size_t kGroups = 256 / kSize;
  static constexpr int kTrials = kEffort.scales.count;

  // As many groups as keep their trials within 16 KiB, half of a small L1 cache.
  static constexpr size_t kAtOnce = std::min(kGroups, 64 / kLanes);

 public:
  static HWY_INLINE void run(const Batch& batch, const Group<kSize>* groups, const Grid* starts, const Dm& dm,
                             ScaleMin* chosen) {
    for (size_t first = 0; first < kGroups; first += kAtOnce) {
      Trial trials[kAtOnce][kTrials];
      for (size_t g = 0; g < kAtOnce; ++g) set_scales(groups[first + g], starts[first + g], dm, trials[g]);
      for (size_t g = 0; g < kAtOnce; ++g) {
        batch.prefetch_next<2 * kGroups>(2 * first + g);
        measure(groups[first + g], trials[g]);
      }
      for (auto& of_group : trials) {
        for (Trial& trial : of_group) trial.shift = trial.mean.shift_to_half_step();
      }
      for (size_t g = 0; g < kAtOnce; ++g) set_minimums(groups[first + g], dm, trials[g]);
      for (size_t g = 0; g < kAtOnce; ++g) {
        batch.prefetch_next<2 * kGroups>(2 * first + kAtOnce + g);
        for (Trial& trial : trials[g])
          trial.error = trial.fractions.squared_error(fraction_of(trial.shift + splat(0.5F)));
      }
      for (size_t g = 0; g < kAtOnce; ++g) chosen[first + g] = cheapest(trials[g]);
    }
  }

 private:
  struct Trial {
    Floats scale;
    Floats room;  // steps from the group's ends to the centred grid's
    Shorts gain;
    Fractions<kSize> fractions;
    CircularMean mean;
    Floats shift;  // the best, then that of the nearest whole minimum
    Floats minimum;
    Floats error;
  };

  static HWY_INLINE void set_scales(const Group<kSize>& group, const Grid& start, const Dm& dm, Trial* trials) {
    const Floats wanted = hn::Abs(start.step) * dm.per_d;
    const Floats radius = group.radius * dm.per_d;
    for (int s = 0; s < kTrials; ++s) {
      Floats scale = wanted + splat(kEffort.scales[s]);
      if (kEffort.last_stretch > 0 && s == kTrials - 1) scale = hn::Max(scale, wanted * splat(kEffort.last_stretch));
      trials[s].scale = storable_scale<Shape>(scale, splat(1));
      const Floats reach = radius / trials[s].scale;
      trials[s].room = splat(Levels::kTop / 2.0F) - reach;
      trials[s].gain = fraction_gain(reach);
    }
  }

  static HWY_INLINE void measure(const Group<kSize>& group, Trial* trials) {
    const FractionSource<kSize> source(group);
    for (int s = 0; s < kTrials; ++s) {
      trials[s].fractions.measure(source, trials[s].gain);
      trials[s].mean = trials[s].fractions.circular_mean();
    }
  }

  static HWY_INLINE void set_minimums(const Group<kSize>& group, const Dm& dm, Trial* trials) {
    const Floats d_over_dmin = dm.d * dm.per_dmin;
    const Floats middle = group.middle * dm.per_dmin;
    for (int s = 0; s < kTrials; ++s) {
      Trial& trial = trials[s];
      const Floats step = trial.scale * d_over_dmin;
      const Floats centred = hn::MulSub(step, splat(Levels::kTop / 2.0F), middle);
      const Floats leeway = hn::Max(trial.room + splat(0.5F), splat(0));
      const Floats aim = hn::Clamp(trial.shift, hn::Neg(leeway), leeway);
      trial.minimum = storable_scale<Shape>(hn::MulAdd(aim, step, centred), splat(0));
      trial.shift = (trial.minimum - centred) / step;
    }
  }

  static HWY_INLINE ScaleMin cheapest(const Trial* trials) {
    BestScaleMin<Levels> best;
    for (int s = 0; s < kTrials; ++s) {
      const Trial& trial = trials[s];
      const Floats clip = hn::Abs(trial.shift) - trial.room;
      const Floats error = hn::MulAdd(clip * clip, splat(kEffort.emphasis / kSize), trial.error);
      // Fractions cannot see clipping, so it is charged as though a third of the weights suffered it.
      const Floats excess = hn::Max(clip - splat(0.5F), splat(0));
      best.offer(trial.scale, trial.minimum,
                 hn::MulAdd(excess, excess * splat(1.0F / 3), error) * (trial.scale * trial.scale));
    }
    return best.scale_min;
  }
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
