// Searches hold a group in 16-bit fixed point, two weights to a lane, which is twice as fast as floats and exact on
// every target.
//
// What a block stores has ggml's names: a weight is  d * scales[g] * qs[i] - dmin * mins[g],  or  d * qs[i] + m  in a
// block of 32. The searches add these words:
//   group     the 16 or 32 weights that share a scale
//   level     one of the values that qs can take
//   grid      the weights that a group's levels stand for; its step is d * scales[g]
//   position  where a weight lies on a grid, in fixed point
//   fraction  where it lies between two levels
//   clip      how many steps a group's extreme lies beyond the grid's end; a negative one leaves room
//   root      the square root of how much a weight's squared error counts

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_GROUP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_GROUP_INL_H
#undef TOGGUF_QUANT_KERNELS_GROUP_INL_H
#else
#define TOGGUF_QUANT_KERNELS_GROUP_INL_H
#endif

#include "quant/kernels/batch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<int16_t> kI16;
using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;

HWY_INLINE Shorts shorts(int value) { return hn::Set(kI16, static_cast<int16_t>(value)); }

// The low 16 bits of two words.
HWY_INLINE Shorts join_shorts(Words low, Words high) {
  return hn::OddEven(hn::BitCast(kI16, hn::ShiftLeft<16>(high)), hn::BitCast(kI16, low));
}

// Rounds, wraps to 16 bits, and fills both halves of the lane.
HWY_INLINE Shorts round_to_shorts(Floats value) {
  alignas(16) static constexpr uint8_t kLowHalves[16] = {0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13};
  const hn::ScalableTag<uint8_t> bytes;
  const auto rounded = hn::BitCast(bytes, round_to_low_bits(value));
  return hn::BitCast(kI16, hn::TableLookupBytes(rounded, hn::LoadDup128(bytes, kLowHalves)));
}

// Sums products over both halves of each lane.
class DotProduct {
 public:
  HWY_INLINE DotProduct() : first_(hn::Zero(kI32)), second_(hn::Zero(kI32)) {}
  HWY_INLINE void add(Shorts a, Shorts b) { first_ = hn::ReorderWidenMulAccumulate(kI32, a, b, first_, second_); }
  HWY_INLINE Floats total() const { return hn::ConvertTo(kF32, hn::RearrangeToOddPlusEven(first_, second_)); }

 private:
  Ints first_;
  Ints second_;
};

// A set of levels lies on positions from 0 to about kSpan, kPerStep of them to a step. The top level is
// kTop steps above the lowest, and the weight 0 is kZero steps above it, unless the format stores a minimum.
inline constexpr int kSpan = 8192;

enum class Minimum { kNone, kStored };

template <int kCount, Minimum kMinimum>
struct EvenLevels {
  static constexpr bool kHasMinimum = kMinimum == Minimum::kStored;
  static constexpr bool kLopsided = false;
  static constexpr int kPerStep = kSpan / kCount;
  static constexpr int kTop = kCount - 1;
  static constexpr int kZero = kHasMinimum ? 0 : kCount / 2;

  static HWY_INLINE Shorts nearest_position(Shorts position) {
    return (on_grid(position) + shorts(kPerStep / 2)) & shorts(-kPerStep);
  }
  static HWY_INLINE Shorts nearest_level(Shorts position) {
    return hn::MulFixedPoint15(on_grid(position), shorts(32768 / kPerStep));
  }

 private:
  static HWY_INLINE Shorts on_grid(Shorts position) { return hn::Clamp(position, shorts(0), shorts(kTop * kPerStep)); }
};

// Levels `step` apart, placed so that the point `pivot` steps above the lowest stands for the weight `value`.
// Rounding the step turns the grid about its pivot, which is therefore kept amid the weights.
struct Grid {
  Floats step;
  Floats pivot;
  Floats value;
};

HWY_INLINE Floats lowest_level(const Grid& grid) { return hn::NegMulAdd(grid.step, grid.pivot, grid.value); }

// The grid of least cost so far in each lane. The first wins a tie.
struct BestGrid {
  Grid grid;
  Floats cost;

  HWY_INLINE explicit BestGrid(const Grid& fallback) : grid(fallback), cost(hn::Inf(kF32)) {}
  HWY_INLINE void offer(const Grid& other, Floats other_cost) {
    const Mask better = other_cost < cost;
    cost = hn::IfThenElse(better, other_cost, cost);
    grid.step = hn::IfThenElse(better, other.step, grid.step);
    grid.pivot = hn::IfThenElse(better, other.pivot, grid.pivot);
    grid.value = hn::IfThenElse(better, other.value, grid.value);
  }
};

struct Range {
  Floats low;
  Floats high;
};

template <size_t kSize>
HWY_INLINE Range range_of(const Floats* weights) {
  Range even{weights[0], weights[0]};
  Range odd{weights[1], weights[1]};
  for (size_t i = 2; i < kSize; i += 2) {
    even = {hn::Min(even.low, weights[i]), hn::Max(even.high, weights[i])};
    odd = {hn::Min(odd.low, weights[i + 1]), hn::Max(odd.high, weights[i + 1])};
  }
  // Targets differ on which of two zeros is the lesser; adding 0 makes both +0.
  return {hn::Min(even.low, odd.low) + splat(0), hn::Max(even.high, odd.high) + splat(0)};
}

// Far below what F16 scales resolve, yet safe to square and to divide by.
inline constexpr float kNegligible = 0x1p-34F;

// Maps a group's fixed-point weights to positions.
struct PositionMap {
  Shorts gain;
  Shorts shift;

  HWY_INLINE Shorts position(Shorts weight) const { return hn::SaturatedAdd(hn::MulFixedPoint15(weight, gain), shift); }
};

// The cost of a grid is the sum of (root * error)^2 over the group.
template <size_t kSize>
struct Group {
  static constexpr size_t kPairs = kSize / 2;
  static constexpr float kFullScale = 32766;

  Shorts weights[kPairs];  // (weight - middle) / radius
  Shorts roots[kPairs];
  Floats middle;
  Floats radius;
  Floats greatest_root;  // the root of the greatest importance, if there is any

  // `bounds` holds all of `values`; unless kOffCentre, it is even about 0.
  template <bool kOffCentre>
  HWY_INLINE void load(const Floats* values, const Range& bounds) {
    const Floats centre = (bounds.low + bounds.high) * splat(0.5F);
    middle = centre;
    radius = hn::Max(hn::Max(bounds.high - centre, centre - bounds.low), splat(kNegligible));
    const Floats factor = splat(kFullScale) / radius;
    for (size_t i = 0; i < kPairs; ++i) {
      const Floats* pair = values + first_of_pair(i);
      weights[i] = join_shorts(round_product(kOffCentre ? pair[0] - centre : pair[0], factor),
                               round_product(kOffCentre ? pair[2] - centre : pair[2], factor));
    }
  }

  // Sets the roots. That of a weight on the bounds is 1 + `emphasis` times that of one in the middle.
  HWY_INLINE void weigh(float emphasis, const Batch& batch, size_t offset) {
    const int least_root = static_cast<int>(kFullScale / (1 + emphasis));
    const Shorts slope = shorts(static_cast<int>(kFullScale) - least_root);
    for (size_t i = 0; i < kPairs; ++i) roots[i] = shorts(least_root) + hn::MulFixedPoint15(hn::Abs(weights[i]), slope);
    if (batch.weighted) apply_importance(batch, offset);
  }

  HWY_INLINE void apply_importance(const Batch& batch, size_t offset) {
    Words own[kPairs];
    Words* pairs = batch.roots != nullptr ? batch.roots->pairs + offset / 2 : own;
    Floats& greatest = batch.roots != nullptr ? batch.roots->greatest[offset / kSize] : greatest_root;
    if (batch.roots == nullptr || !batch.roots->is_filled) greatest = roots_of_importance(batch, offset, pairs);
    greatest_root = greatest;
    for (size_t i = 0; i < kPairs; ++i) roots[i] = hn::MulFixedPoint15(roots[i], hn::BitCast(kI16, pairs[i]));
  }

  // How far from the middle the weight with the greatest root is.
  HWY_INLINE Floats foremost_magnitude() const {
    Ints foremost = hn::Zero(kI32);  // a root above a magnitude
    for (size_t i = 0; i < kPairs; ++i) {
      const Shorts magnitudes = hn::Abs(weights[i]);
      const Shorts odd_magnitudes = hn::BitCast(kI16, hn::ShiftRight<16>(hn::BitCast(kU32, magnitudes)));
      const Shorts even = join_shorts(hn::BitCast(kU32, magnitudes), hn::BitCast(kU32, roots[i]));
      foremost =
          hn::Max(foremost, hn::Max(hn::BitCast(kI32, even), hn::BitCast(kI32, hn::OddEven(roots[i], odd_magnitudes))));
    }
    return hn::ConvertTo(kF32, foremost & hn::Set(kI32, 0xFFFF)) * (radius * splat(1 / kFullScale));
  }

  HWY_INLINE Mask lies_on_ends_and_middle() const {
    Shorts farthest = shorts(0);
    for (const Shorts weight : weights) {
      farthest = hn::Max(farthest, hn::Min(hn::Abs(weight), shorts(kFullScale) - hn::Abs(weight)));
    }
    return hn::Not(either_half(farthest > shorts(kNear)));
  }

  HWY_INLINE Mask has_middle() const {
    Shorts nearest = shorts(kFullScale);
    for (const Shorts weight : weights) nearest = hn::Min(nearest, hn::Abs(weight));
    return either_half(nearest < shorts(kNear));
  }

  template <class Levels>
  HWY_INLINE PositionMap position_map(const Grid& grid) const {
    const Floats per_weight = splat(Levels::kPerStep) / grid.step;
    const Floats gain = radius * splat(32768 / kFullScale) * per_weight;
    const Floats shift = hn::MulAdd(middle - grid.value, per_weight, grid.pivot * splat(Levels::kPerStep));
    return {round_to_shorts(clamp(gain, -32767, 32767)), round_to_shorts(clamp(shift, -2 * kSpan, 3 * kSpan))};
  }

  // Only for comparing grids. A grid that misses the weights by more than its own span may overflow the sum.
  template <class Levels>
  HWY_INLINE Floats cost(const Grid& grid) const {
    return cost_in_steps<Levels>(position_map<Levels>(grid)) * (grid.step * grid.step);
  }

  template <class Levels>
  HWY_INLINE Floats cost_in_steps(const PositionMap& on_grid) const {
    DotProduct squares;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kPairs; ++i) {
      const Shorts position = on_grid.position(weights[i]);
      const Shorts error = hn::MulFixedPoint15(position - Levels::nearest_position(position), roots[i]);
      squares.add(error, error);
    }
    return hn::Abs(squares.total());
  }

  // The sums of root^2 * (weight - its level) and of root^2, each times the same constant.
  template <class Levels>
  HWY_INLINE void sum_errors(const Grid& grid, Floats& errors, Floats& shares) const {
    const PositionMap on_grid = position_map<Levels>(grid);
    DotProduct error_one, one_one;
    for (size_t i = 0; i < kPairs; ++i) {
      const Shorts position = on_grid.position(weights[i]);
      const Shorts one = hn::ShiftRight<3>(roots[i]);  // 4096 times the root
      error_one.add(hn::MulFixedPoint15(position - Levels::nearest_position(position), roots[i]), one);
      one_one.add(one, one);
    }
    errors = error_one.total() * (grid.step * splat(4096.0F / Levels::kPerStep));
    shares = one_one.total();
  }

  // Each weight's nearest level, a byte each, in kSize / 4 words.
  template <class Levels>
  HWY_INLINE void round_to_levels(const PositionMap& on_grid, Words* out) const {
    for (size_t i = 0; i < kPairs; i += 2) {
      const Shorts even = Levels::nearest_level(on_grid.position(weights[i]));
      const Shorts odd = Levels::nearest_level(on_grid.position(weights[i + 1]));
      out[i / 2] = hn::BitCast(kU32, even | hn::ShiftLeft<8>(odd));
    }
  }

 private:
  static constexpr int kNear = 4096;

  // Importance counts only relative to the group's greatest, whose root this returns, and no weight counts for nothing.
  static HWY_INLINE Floats roots_of_importance(const Batch& batch, size_t offset, Words* pairs) {
    constexpr int kLeastRoot = 128;
    Floats values[kSize];
    batch.load_importance(offset, kSize, values);
    Floats greatest = splat(0);
    for (Floats& value : values) {
      value = hn::Sqrt(value) + splat(1e-30F);
      greatest = hn::Max(greatest, value);
    }
    const Floats factor = splat(kFullScale) / greatest;
    for (size_t i = 0; i < kPairs; ++i) {
      const Floats* pair = values + first_of_pair(i);
      const Shorts fixed = join_shorts(round_product(pair[0], factor), round_product(pair[2], factor));
      pairs[i] = hn::BitCast(kU32, hn::Max(fixed, shorts(kLeastRoot)));
    }
    return greatest;
  }

  static HWY_INLINE Mask either_half(hn::Mask<hn::ScalableTag<int16_t>> halves) {
    return hn::RebindMask(kF32, hn::BitCast(kI32, hn::VecFromMask(kI16, halves)) != hn::Zero(kI32));
  }

  // Pairs hold weights (0, 2), (1, 3), (4, 6) and so on, so that two pairs' levels merge into bytes in order.
  static constexpr size_t first_of_pair(size_t pair) { return pair / 2 * 4 + pair % 2; }

  static HWY_INLINE Words round_product(Floats a, Floats b) {
    return hn::BitCast(kU32, hn::MulAdd(a, b, splat(0x1.8p23F)));
  }
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
