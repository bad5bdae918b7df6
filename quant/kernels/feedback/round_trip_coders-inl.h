// Coders that need only a format's ordinary encoder and decoder, for the types that serve models trained in them.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_FEEDBACK_ROUND_TRIP_CODERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FEEDBACK_ROUND_TRIP_CODERS_INL_H
#undef TOGGUF_QUANT_KERNELS_FEEDBACK_ROUND_TRIP_CODERS_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FEEDBACK_ROUND_TRIP_CODERS_INL_H
#endif

#include "quant/kernels/feedback/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// One block's weights for each lane.
template <class Format>
struct LaneWeights {
  float values[kLanes][Format::kWeights];

  HWY_INLINE void set_unit(size_t first, const Floats* columns) {
    PerLane<uint8_t*> rows;
    for (size_t lane = 0; lane < kLanes; ++lane) rows[lane] = reinterpret_cast<uint8_t*>(values[lane]);
    Words words[kUnit];
    for (size_t i = 0; i < kUnit; ++i) words[i] = hn::BitCast(kU32, columns[i]);
    store_transposed(words, kUnit, rows, first * sizeof(float));
  }

  HWY_INLINE Batch in_place_of(Batch batch) const {
    for (size_t lane = 0; lane < kLanes; ++lane) batch.weights[lane] = reinterpret_cast<const uint8_t*>(values[lane]);
    return batch;
  }
};

// Encodes the batch, and gives what `count` of its weights from `first` on decode as.
template <class Format>
HWY_NOINLINE void round_trip(const Batch& batch, size_t first, size_t count, Floats* out) {
  Format::encode(batch);
  LaneWeights<Format> decoded;
  for (size_t lane = 0; lane < kLanes; ++lane) Format::decode(batch.out[lane], decoded.values[lane]);
  decoded.in_place_of(batch).load_weights(first, count, out);
}

// For a format whose units share nothing. There is no feedback within a unit.
template <class Format>
class SeparateUnitsCoder {
 public:
  HWY_INLINE explicit SeparateUnitsCoder(const Batch& /*batch*/) {}

  HWY_INLINE void encode(Unit& unit, const Batch& batch, size_t first) {
    targets_.set_unit(first, unit.targets<kUnit>(0).data());
    round_trip<Format>(targets_.in_place_of(batch), first, kUnit, unit.stored);
  }

  HWY_INLINE void store(const Batch& /*batch*/) const {}

 private:
  LaneWeights<Format> targets_ = {};
};

// For a format that stores d, -d and perhaps 0, and keeps such weights exact when it has no importance.
template <class Format, bool kHasZero>
class SignsCoder {
 public:
  HWY_NOINLINE explicit SignsCoder(const Batch& batch) {
    Floats decoded[Format::kWeights];
    round_trip<Format>(batch, 0, Format::kWeights, decoded);
    d_ = greatest_magnitude<Format::kWeights>(decoded);
  }

  HWY_NOINLINE void encode(Unit& unit, const Batch& /*batch*/, size_t first) {
    for (size_t i = 0; i < kUnit; ++i) {
      const Floats value = hn::IfThenElse(unit.target(i) < splat(0), hn::Neg(d_), d_);
      unit.settle(i, kHasZero ? hn::IfThenZeroElse(hn::Abs(unit.target(i)) < d_ * splat(0.5F), value) : value);
    }
    stored_.set_unit(first, unit.stored);
  }

  HWY_INLINE void store(const Batch& batch) const {
    Batch exact = stored_.in_place_of(batch);
    exact.weighted = false;
    Format::encode(exact);
  }

 private:
  Floats d_;
  LaneWeights<Format> stored_;
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
