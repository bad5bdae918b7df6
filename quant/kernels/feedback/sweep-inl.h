// Quantizes rows with error feedback, one row a lane. Each unit of columns is rounded not toward its weights but toward
// the targets that best cancel the errors of the units before it.
//
// A format names a Coder, which holds one block of each lane:
//   Coder(batch)                sees the weights, and chooses what the whole block shares, such as d
//   encode(unit, batch, first)  chooses the rest for the weights from `first` on, and settles each column in order
//   store(batch)                writes the block

#include <array>
#include <memory>
#include <new>
#include <type_traits>

#include "quant/kernels/feedback/feedback.h"

#if defined(TOGGUF_QUANT_KERNELS_FEEDBACK_SWEEP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FEEDBACK_SWEEP_INL_H
#undef TOGGUF_QUANT_KERNELS_FEEDBACK_SWEEP_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FEEDBACK_SWEEP_INL_H
#endif

#include "quant/kernels/batch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

struct Unit {
  Floats weights[kUnit];
  Floats reach;          // how far a target may be from its weight
  Floats ideals[kUnit];  // the targets, if they could be anywhere
  Floats stored[kUnit];
  Line carries[kUnit];  // SpanFactor::within(), in the weights' own scale

  // CPUs differ on which of two zeros is the lesser; adding 0 makes both +0.
  HWY_INLINE Floats target(size_t i) const {
    return hn::Clamp(ideals[i], weights[i] - reach, weights[i] + reach) + splat(0);
  }

  template <size_t kCount>
  HWY_INLINE std::array<Floats, kCount> targets(size_t first) const {
    std::array<Floats, kCount> values;
    for (size_t i = 0; i < kCount; ++i) values[i] = target(first + i);
    return values;
  }

  // Column i will decode as `value`. The unit's later columns make up for what that misses.
  HWY_INLINE void settle(size_t i, Floats value) {
    stored[i] = value;
    const Floats miss = ideals[i] - value;
    for (size_t k = i + 1; k < kUnit; ++k) ideals[k] = hn::NegMulAdd(miss, splat(carries[i][k]), ideals[k]);
  }
};

// The errors so far of up to kFeedbackRows rows of one span.
class SpanErrors {
 public:
  SpanErrors(const SpanFactor& factor, const float* roots, size_t rows)
      : factor_(factor), roots_(roots), tiles_((rows + kUnit - 1) / kUnit), errors_(tiles_ * width()) {}

  HWY_NOINLINE void start_turn(size_t turn, Unit& unit) {
    constexpr size_t kDepth = 128;  // of both operands, for the L1 cache
    turn_ = turn;
    // The turn's own lines hold its moves until they get its errors.
    for (size_t first = 0; first < kUnit * turn; first += kDepth) {
      for (size_t tile = 0; tile < tiles_; ++tile) {
        Line* lines = &errors_[tile * width()];
        add_transposed_product(factor_.across(turn) + first, lines + first, std::min(kDepth, kUnit * turn - first),
                               lines + kUnit * turn);
      }
    }
    for (size_t i = 0; i < kUnit; ++i) per_root_[i] = 1 / root(i);
    for (size_t i = 0; i < kUnit; ++i) {
      for (size_t k = 0; k < kUnit; k += kLanes) {
        const Floats carry = hn::Load(kF32, factor_.within(turn)[i].values + k) * splat(root(i));
        hn::Store(carry * hn::Load(kF32, per_root_.values + k), kF32, unit.carries[i].values + k);
      }
    }
  }

  HWY_NOINLINE void aim(size_t row, const Batch& batch, size_t first, Unit& unit) {
    batch.load_weights(first, kUnit, unit.weights);
    unit.reach = greatest_magnitude<kUnit>(unit.weights) * splat(kFeedbackReach);
    for (size_t i = 0; i < kUnit; ++i) {
      unit.ideals[i] = hn::MulAdd(hn::Load(kF32, lanes(row, i)), splat(per_root_[i]), unit.weights[i]);
    }
  }

  HWY_NOINLINE void record(size_t row, const Unit& unit) {
    for (size_t i = 0; i < kUnit; ++i)
      hn::Store((unit.weights[i] - unit.stored[i]) * splat(root(i)), kF32, lanes(row, i));
  }

 private:
  size_t width() const { return kUnit * factor_.units(); }
  float root(size_t i) const { return roots_[kUnit * factor_.unit_at(turn_) + i]; }
  float* lanes(size_t row, size_t i) { return errors_[row / kUnit * width() + kUnit * turn_ + i].values + row % kUnit; }

  const SpanFactor& factor_;
  const float* roots_;
  size_t tiles_;              // of kUnit rows
  std::vector<Line> errors_;  // times the roots: for each tile, a line for each column in turn
  size_t turn_ = 0;
  Line per_root_;
};

// Columns from `first` on of at most kFeedbackRows rows.
template <class Format>
void sweep_span(const Rows& rows, const Feedback& feedback, const SpanFactor& factor, size_t first, std::byte* out) {
  using Coder = typename Format::Coder;
  static_assert(std::is_trivially_destructible_v<Coder>);
  struct alignas(64) Slot {
    std::byte bytes[sizeof(Coder)];
  };
  const size_t blocks = kUnit * factor.units() / Format::kWeights;
  const auto slots = std::make_unique_for_overwrite<Slot[]>((rows.count + kLanes - 1) / kLanes * blocks);
  const auto slot = [&](size_t row, size_t block) { return slots[row / kLanes * blocks + block].bytes; };
  const auto coder = [&](size_t row, size_t block) { return std::launder(reinterpret_cast<Coder*>(slot(row, block))); };
  // Spare lanes repeat the last row, and write its bytes again.
  const auto batch_at = [&](size_t row, size_t block) {
    Batch batch{.bf16 = false, .weighted = true};
    const size_t column = first + block * Format::kWeights;
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const size_t index = std::min(row + lane, rows.count - 1) * rows.length + column;
      batch.weights[lane] = reinterpret_cast<const uint8_t*>(rows.weights + index);
      batch.importance[lane] = reinterpret_cast<const uint8_t*>(&feedback.importance[column]);
      batch.out[lane] = reinterpret_cast<uint8_t*>(out) + index / Format::kWeights * Format::kBytes;
    }
    return batch;
  };

  for (size_t row = 0; row < rows.count; row += kLanes) {
    for (size_t block = 0; block < blocks; ++block) new (slot(row, block)) Coder(batch_at(row, block));
  }
  SpanErrors errors(factor, &feedback.roots[first], rows.count);
  Unit unit;
  for (size_t turn = 0; turn < factor.units(); ++turn) {
    errors.start_turn(turn, unit);
    const size_t column = kUnit * factor.unit_at(turn);
    for (size_t row = 0; row < rows.count; row += kLanes) {
      const Batch batch = batch_at(row, column / Format::kWeights);
      errors.aim(row, batch, column % Format::kWeights, unit);
      coder(row, column / Format::kWeights)->encode(unit, batch, column % Format::kWeights);
      errors.record(row, unit);
    }
  }
  for (size_t row = 0; row < rows.count; row += kLanes) {
    for (size_t block = 0; block < blocks; ++block) coder(row, block)->store(batch_at(row, block));
  }
}

template <class Format>
void sweep_rows(const Rows& rows, const Feedback& feedback, std::byte* out) {
  size_t first = 0;
  for (const SpanFactor& factor : *feedback.factor) {
    for (size_t row = 0; row < rows.count; row += kFeedbackRows) {
      const Rows some{rows.weights + row * rows.length, std::min(kFeedbackRows, rows.count - row), rows.length};
      sweep_span<Format>(some, feedback, factor, first, out + row * rows.length / Format::kWeights * Format::kBytes);
    }
    first += kUnit * factor.units();
  }
}

// As codecs_of(), for formats that name a Coder.
template <class... Formats>
std::span<const Codec> feedback_codecs_of() {
  static constexpr Codec kCodecs[] = {{Formats::kType, quantize_floats<Formats>, dequantize_blocks<Formats>,
                                       quantize_batches<Formats, std::byte>, sweep_rows<Formats>}...};
  return kCodecs;
}

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
