// The fastest ways to compare grids. While no weight lies beyond a grid, its rounding error depends only on its
// fraction: where it falls between two levels. An integer that wraps holds a fraction with no rounding or clamping, and
// in a byte it lets a lane hold four weights.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_FRACTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FRACTION_INL_H
#undef TOGGUF_QUANT_KERNELS_FRACTION_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FRACTION_INL_H
#endif

#include "quant/kernels/search/group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<uint8_t> kU8;
using SignedBytes = hn::Vec<hn::ScalableTag<int8_t>>;

// Weights in parts of this radius, times fraction_gain(), are fractions in 65536ths of a step.
inline constexpr int kCoarseRadius = 1024;

// For a grid with `reach` steps in the group's radius.
HWY_INLINE Shorts fraction_gain(Floats reach) { return round_to_shorts(reach * splat(65536.0F / kCoarseRadius)); }

// Group::cost for grids through 0, in 16-bit fractions: a product that wraps is the rounding error.
template <size_t kSize>
class UnclippedCost {
 public:
  HWY_INLINE explicit UnclippedCost(const Group<kSize>& group) {
    for (size_t i = 0; i < kSize / 2; ++i) {
      weights_[i] = hn::MulFixedPoint15(group.weights[i], shorts(kCoarseRadius));
      roots_[i] = hn::ShiftRight<2>(group.roots[i]);
    }
  }

  // For the grid with this fraction_gain(), in proportion to its step squared.
  HWY_INLINE Floats in_steps(Shorts gain) const {
    DotProduct squares;
    for (size_t i = 0; i < kSize / 2; ++i) {
      const Shorts error = hn::MulHigh(weights_[i] * gain, roots_[i]);
      squares.add(error, error);
    }
    return squares.total();
  }

 private:
  Shorts weights_[kSize / 2];
  Shorts roots_[kSize / 2];
};

// The fraction of a point so many steps from a level, in all four bytes of the lane.
HWY_INLINE SignedBytes fraction_of(Floats steps) {
  alignas(16) static constexpr int8_t kLowBytes[16] = {0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12};
  const Floats rounded = steps + splat(0x1.8p15F);  // its last bit is worth 1/256
  return hn::TableLookupBytes(hn::BitCast(kI8, rounded), hn::LoadDup128(kI8, kLowBytes));
}

// A group's weights, scaled so that one product leaves a fraction in its low byte, and another in its high byte.
template <size_t kSize>
struct FractionSource {
  Shorts fine[kSize / 4];
  Shorts coarse[kSize / 4];

  HWY_INLINE explicit FractionSource(const Group<kSize>& group) {
    for (size_t i = 0; i < kSize / 4; ++i) {
      fine[i] = group.weights[2 * i];
      coarse[i] = hn::MulFixedPoint15(group.weights[2 * i + 1], shorts(kCoarseRadius));
    }
  }
};

struct CircularMean {
  Floats cosine;
  Floats sine;

  // The shift, in steps from -0.5 to 0.5, that brings the mean to half a step. A ratio stands in for the angle.
  HWY_INLINE Floats shift_to_half_step() const {
    const Floats share = cosine / (hn::Abs(cosine) + hn::Abs(sine));
    return hn::CopySignToAbs(hn::NegMulAdd(share, splat(0.25F), splat(0.25F)), sine);
  }
};

template <size_t kSize>
class Fractions {
 public:
  // On a grid with a level at the group's middle, and this fraction_gain().
  HWY_INLINE void measure(const FractionSource<kSize>& source, Shorts gain) {
    for (size_t i = 0; i < kQuads; ++i) {
      const Shorts low = hn::MulFixedPoint15(source.fine[i], hn::ShiftLeft<2>(gain));
      fractions_[i] = hn::OddEven(hn::BitCast(kI8, source.coarse[i] * gain), hn::BitCast(kI8, low));
    }
  }

  // Triangle waves stand in for the sine and cosine.
  HWY_INLINE CircularMean circular_mean() const {
    const Floats quarter_step = splat(kStep / 4 + kAveragingBias);
    return {mean_distance<0>(hn::Zero(kI8)) - quarter_step, mean_distance<0>(hn::Set(kI8, 64)) - quarter_step};
  }

  // Estimates the mean squared error, in steps, after a shift. A line that starts a sixth of a step out follows the
  // parabola closely enough to rank grids.
  HWY_INLINE Floats squared_error(SignedBytes shift) const {
    return hn::MulAdd(mean_distance<43>(shift), splat(0.68F / kStep), splat(0.008F));
  }

 private:
  static constexpr size_t kQuads = kSize / 4;
  static constexpr float kStep = 1024;
  static constexpr float kAveragingBias = 2.9F;  // averages round up; not whole, so that no sine or cosine is 0

  // The mean of how much further than kFree 256ths a weight is from its level, in parts of kStep.
  template <int kFree>
  HWY_INLINE Floats mean_distance(SignedBytes shift) const {
    const auto means = hn::BitCast(hn::ScalableTag<uint16_t>(), average<kFree, kQuads>(fractions_, shift));
    DotProduct sum;
    sum.add((hn::BitCast(kI16, means) & shorts(0xFF)) + hn::BitCast(kI16, hn::ShiftRight<8>(means)), shorts(1));
    return sum.total();
  }

  template <int kFree, size_t kCount>
  static HWY_INLINE auto average(const SignedBytes* fractions, SignedBytes shift) {
    if constexpr (kCount == 1) {
      const auto distance = hn::BitCast(kU8, hn::Abs(fractions[0] + shift));
      return kFree == 0 ? distance : hn::SaturatedSub(distance, hn::Set(kU8, kFree));
    } else {
      return hn::AverageRound(average<kFree, kCount / 2>(fractions, shift),
                              average<kFree, kCount / 2>(fractions + kCount / 2, shift));
    }
  }

  SignedBytes fractions_[kQuads];
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
