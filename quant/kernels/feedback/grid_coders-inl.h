// Coders for the formats whose groups lie on a grid. A group's grid is searched for its targets, after the feedback
// from earlier units, and its levels are then rounded a column at a time.

#include <cstddef>

#if defined(TOGGUF_QUANT_KERNELS_FEEDBACK_GRID_CODERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TOGGUF_QUANT_KERNELS_FEEDBACK_GRID_CODERS_INL_H
#undef TOGGUF_QUANT_KERNELS_FEEDBACK_GRID_CODERS_INL_H
#else
#define TOGGUF_QUANT_KERNELS_FEEDBACK_GRID_CODERS_INL_H
#endif

#include "quant/kernels/feedback/sweep-inl.h"
#include "quant/kernels/search/super_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {

// Rounds kSize columns of the unit, from `first` on, and gives their levels a byte each. The step may be 0.
template <class Levels, size_t kSize>
HWY_NOINLINE void settle_on_grid(Unit& unit, size_t first, const Grid& grid, Words* qs) {
  const Floats per_weight = hn::IfThenZeroElse(grid.step == splat(0), splat(Levels::kPerStep) / grid.step);
  const Floats pivot = grid.pivot * splat(Levels::kPerStep);
  for (size_t i = 0; i < kSize; i += 4) {
    Words levels[4];
    for (size_t k = 0; k < 4; ++k) {
      const Floats wanted = hn::MulAdd(unit.target(first + i + k) - grid.value, per_weight, pivot);
      const Shorts position = round_to_shorts(clamp(wanted, 0, kSpan));
      levels[k] = hn::BitCast(kU32, Levels::nearest_level(position));
      const Ints nearest = hn::ShiftRight<16>(hn::BitCast(kI32, Levels::nearest_position(position)));
      const Floats steps = hn::MulSub(hn::ConvertTo(kF32, nearest), splat(1.0F / Levels::kPerStep), grid.pivot);
      unit.settle(first + i + k, hn::MulAdd(steps, grid.step, grid.value));
    }
    qs[i / 4] = join_bytes(levels[0], levels[1], levels[2], levels[3]);
  }
}

// Format is a Shape, as for ScaleSearch, with store() and a third effort, kFed. The ordinary search gives d and dmin.
template <class Format>
class SuperBlockCoder {
  using Levels = typename Format::Levels;
  static constexpr size_t kSize = Format::kGroupSize;

 public:
  HWY_INLINE explicit SuperBlockCoder(const Batch& batch) {
    SuperBlockSearch<Format, Format::kWeighted>::run(batch, block_);
  }

  HWY_NOINLINE void encode(Unit& unit, const Batch& batch, size_t first) {
    const Dm dm{.d = block_.d, .dmin = block_.dmin, .per_d = splat(1) / block_.d, .per_dmin = splat(1) / block_.dmin};
    for (size_t i = 0; i < kUnit; i += kSize) {
      const size_t g = (first + i) / kSize;
      const ScaleMin chosen = search(unit.targets<kSize>(i).data(), batch, g, dm);
      block_.scales[g] = chosen.scale;
      block_.mins[g] = chosen.minimum;
      settle_on_grid<Levels, kSize>(unit, i, dm.grid<Levels>(chosen), block_.qs + g * kSize / 4);
    }
  }

  HWY_INLINE void store(const Batch& batch) const { Format::store(block_, batch); }

 private:
  HWY_INLINE ScaleMin search(const Floats* targets, const Batch& batch, size_t g, const Dm& dm) const {
    using Search = SuperBlockSearch<Format, Format::kFed>;
    const Range range = range_of<kSize>(targets);
    Group<kSize> group;
    group.template load<Levels::kHasMinimum>(targets, Search::bounds_of(range, dm.dmin * splat(-Format::kLimit)));
    group.weigh(Format::kFed.emphasis, batch, g * kSize);
    const Grid start = Search::starting_grid(group, range);
    const ScaleMin found = ScaleSearch<Format, Format::kFed>(group, start, dm).run();

    // dmin was refitted to the ordinary search's choice, which may therefore put a level right on a dominant weight.
    BestScaleMin<Levels> best;
    best.offer(found.scale, found.minimum, group.template cost<Levels>(dm.grid<Levels>(found)));
    if constexpr (Levels::kHasMinimum) {
      const ScaleMin earlier{block_.scales[g], block_.mins[g]};
      const Grid grid = dm.grid<Levels>(earlier);
      // As in ScaleSearch, a grid that is far too narrow has no true cost.
      const Mask wide = grid.step * splat(Levels::kTop) >= group.radius;
      best.offer(earlier.scale, earlier.minimum, hn::IfThenElse(wide, group.template cost<Levels>(grid), best.cost));
    }
    return {zero_if_nearer<Levels>(best.scale_min.scale, group.radius, dm.d), best.scale_min.minimum};
  }

  SuperBlock<kSize> block_;
};

// Format names its Levels, kFedEmphasis and kFedClips, and has store().
template <class Format>
class SmallBlockCoder {
  using Levels = typename Format::Levels;

 public:
  HWY_INLINE explicit SmallBlockCoder(const Batch& /*batch*/) {}

  HWY_NOINLINE void encode(Unit& unit, const Batch& batch, size_t /*first*/) {
    SmallBlock block =
        search_small_block<Levels>(unit.targets<kUnit>(0).data(), batch, Format::kFedEmphasis, Format::kFedClips);
    const Grid grid = Levels::kHasMinimum ? Grid{block.d, splat(0), block.m} : grid_through_zero<Levels>(block.d);
    settle_on_grid<Levels, kUnit>(unit, 0, grid, block.qs);
    Format::store(block, batch);
  }

  HWY_INLINE void store(const Batch& /*batch*/) const {}
};

}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
