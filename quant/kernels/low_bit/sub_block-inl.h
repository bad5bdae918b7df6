// Fits code-book entries to one sub-block at a given scale. Each lane works on a block of its own.

#include <limits>

#include "quant/kernels/low_bit/formats.h"
#include "quant/kernels/low_bit/shortlists.h"

#if defined(TOGGUF_QUANT_KERNELS_LOW_BIT_SUB_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_LOW_BIT_SUB_BLOCK_INL_H
#undef TOGGUF_QUANT_KERNELS_LOW_BIT_SUB_BLOCK_INL_H
#else
#define TOGGUF_QUANT_KERNELS_LOW_BIT_SUB_BLOCK_INL_H
#endif

#include "quant/kernels/batch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::low_bit::HWY_NAMESPACE {

using namespace quant::HWY_NAMESPACE;

inline constexpr size_t kMostGroups = 8;  // in a sub-block
inline constexpr size_t kMostPairs = 8;   // in a shortlist

// One weight of each block.
struct Column {
  Floats weight;  // without the sign, where that is stored apart
  Floats importance;
  Floats root_importance;
};

// Entries for a sub-block, and the sums that give their error at any scale.
struct Fit {
  Ints points[kMostGroups];  // with kNegativeShift added where it applies
  Floats correlation;        // of importance * weight * value
  Floats energy;             // of importance * value * value

  HWY_INLINE Floats best_scale() const { return correlation / energy; }
  // Less the error of storing zeros, which no choice changes.
  HWY_INLINE Floats error_at(Floats scale) const {
    return scale * hn::MulSub(scale, energy, correlation + correlation);
  }
};

inline constexpr int32_t kNegativeShift = 1 << 16;

HWY_INLINE Ints where(Mask mask, Ints yes, Ints no) { return hn::IfThenElse(hn::RebindMask(kI32, mask), yes, no); }

// The point with the least error so far.
struct Leader {
  Floats error;
  Ints point;

  static HWY_INLINE Leader none() { return {splat(std::numeric_limits<float>::max()), hn::Zero(kI32)}; }
  HWY_INLINE void challenge(Floats other_error, Ints other_point) {
    point = where(other_error < error, other_point, point);
    error = hn::Min(error, other_error);
  }
};

template <const Lattice& Grid, bool Shifted>
class SubBlockFitter {
 public:
  SubBlockFitter(const Format& format, const Shortlists& shortlists)
      : format_(format),
        shortlists_(shortlists),
        lowest_(format.book().values[0]),
        pitch_(format.book().values[1] - lowest_),
        highest_(format.book().values[Grid.levels - 1]) {}

  // Tries the first `pairs` of each group's shortlist.
  HWY_NOINLINE void fit(const Column* columns, const Floats& scale, size_t pairs, Fit& fit) const {
    const size_t groups = format_.sub_block_weights / kAxes;
    const Floats to_digits = splat(1 / pitch_) / scale;
    Ints lists[kMostGroups];
    for (size_t g = 0; g < groups; ++g) lists[g] = shortlist_of(columns + g * kAxes, to_digits);
    // Gathers are slow to arrive, so they all go first.
    Ints listed[kMostGroups][kMostPairs];
    for (size_t g = 0; g < groups; ++g) {
      for (size_t pair = 0; pair < pairs; ++pair) {
        listed[g][pair] = hn::GatherIndex(kI32, shortlists_.pairs.data() + pair, lists[g]);
      }
    }
    Leader up[kMostGroups], down[kMostGroups];
    for (size_t g = 0; g < groups; ++g) try_shortlist(columns + g * kAxes, to_digits, listed[g], pairs, up[g], down[g]);
    if constexpr (Shifted) choose_shifts(groups, up, down);
    fit.correlation = fit.energy = splat(0);
    for (size_t g = 0; g < groups; ++g) {
      fit.points[g] = up[g].point;
      add_sums(columns + g * kAxes, up[g].point, fit);
    }
  }

  // What a Fit's point stands for along one axis, with its shift but not its sign.
  HWY_INLINE Floats value_of(Ints point, size_t axis) const {
    const Floats digit = placed_digit(point, axis) * splat(unplace(axis));
    if constexpr (Shifted) {
      const Mask up = hn::RebindMask(kF32, point < hn::Set(kI32, kNegativeShift));
      return hn::MulAdd(digit, splat(pitch_), splat(lowest_) + hn::IfThenElse(up, splat(kShift), splat(-kShift)));
    }
    const float last_pitch = highest_ - (lowest_ + pitch_ * (Grid.levels - 2));
    return hn::Max(hn::MulAdd(digit, splat(pitch_), splat(lowest_)),
                   hn::MulAdd(digit, splat(last_pitch), splat(highest_ - last_pitch * (Grid.levels - 1))));
  }

 private:
  static constexpr size_t kAxes = Grid.dimensions;

  // A digit is masked but left in its place, and what multiplies it is divided by its place value instead.
  static HWY_INLINE Floats placed_digit(Ints points, size_t axis) {
    return hn::ConvertTo(kF32, points & hn::Set(kI32, ((1 << Grid.digit_bits) - 1) << (axis * Grid.digit_bits)));
  }
  static constexpr float unplace(size_t axis) { return 1.0f / static_cast<float>(1 << (axis * Grid.digit_bits)); }

  HWY_INLINE Floats in_digits(const Column& column, Floats to_digits) const {
    return hn::MulSub(column.weight, to_digits, splat(lowest_ / pitch_));
  }

  HWY_INLINE Ints shortlist_of(const Column* group, Floats to_digits) const {
    Floats number = splat(0);
#pragma GCC unroll 8
    for (size_t i = 1; i <= kAxes; ++i) {
      const Floats digit = clamp(in_digits(group[kAxes - i], to_digits), 0, Grid.levels - 1);
      number = hn::MulAdd(number, splat(Grid.levels), hn::Round(digit));
    }
    return hn::NearestInt(number * splat(shortlists_.pairs_per_point));
  }

  // Takes the values as evenly spaced, which only the highest is not quite. `down` is for a negative shift.
  HWY_INLINE void try_shortlist(const Column* group, Floats to_digits, const Ints* listed, size_t pairs, Leader& up_out,
                                Leader& down_out) const {
    Floats targets[kAxes], slopes[kAxes];
#pragma GCC unroll 8
    for (size_t axis = 0; axis < kAxes; ++axis) {
      targets[axis] = group[axis].root_importance * in_digits(group[axis], to_digits);
      slopes[axis] = group[axis].root_importance * splat(unplace(axis));
    }
    Leader up = Leader::none(), down = Leader::none();
    for (size_t pair = 0; pair < pairs; ++pair) {
      const Ints both = listed[pair];
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Ints point = half == 0 ? both : hn::ShiftRight<16>(both);
        Floats error = splat(0), excess = splat(0);
#pragma GCC unroll 8
        for (size_t axis = 0; axis < kAxes; ++axis) {
          const Floats miss = hn::NegMulAdd(placed_digit(point, axis), slopes[axis], targets[axis]);
          error = hn::MulAdd(miss, miss, error);
          if constexpr (Shifted) excess = hn::MulAdd(miss, group[axis].root_importance, excess);
        }
        if constexpr (Shifted) {
          // A shift s changes the error by -2 * s * excess, and by a term that is the same for both directions.
          up.challenge(hn::NegMulAdd(excess, splat(2 * kShift), error), point);
          down.challenge(hn::MulAdd(excess, splat(2 * kShift), error), point);
        } else {
          up.challenge(error, point);
        }
      }
    }
    up_out = {up.error, up.point & hn::Set(kI32, 0xffff)};
    if constexpr (Shifted)
      down_out = {down.error, (down.point & hn::Set(kI32, 0xffff)) | hn::Set(kI32, kNegativeShift)};
  }

  // Leaves the winners in `up`.
  HWY_INLINE void choose_shifts(size_t groups, Leader* up, const Leader* down) const {
    Floats shared_gain = splat(0);
    for (size_t g = 0; g < groups; ++g) shared_gain += up[g].error - down[g].error;
    for (size_t g = 0; g < groups; ++g) {
      const Floats gain = format_.signs == Signs::kSubBlockShift ? shared_gain : up[g].error - down[g].error;
      up[g].point = where(gain > splat(0), down[g].point, up[g].point);
    }
  }

  HWY_INLINE void add_sums(const Column* group, Ints point, Fit& fit) const {
    Floats correlation = splat(0), energy = splat(0);
#pragma GCC unroll 8
    for (size_t axis = 0; axis < kAxes; ++axis) {
      const Floats value = value_of(point, axis);
      const Floats weighted = group[axis].importance * value;
      correlation = hn::MulAdd(weighted, group[axis].weight, correlation);
      energy = hn::MulAdd(weighted, value, energy);
    }
    fit.correlation += correlation;
    fit.energy += energy;
  }

  const Format& format_;
  const Shortlists& shortlists_;
  float lowest_, pitch_, highest_;
};

}  // namespace togguf::quant::low_bit::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
