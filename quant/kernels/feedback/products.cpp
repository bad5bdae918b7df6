#include "quant/kernels/feedback/products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quant/kernels/feedback/products.cpp"
#include <hwy/foreach_target.h>

#include "quant/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::quant::HWY_NAMESPACE {
namespace {

// A tile's sums take half of the registers.
constexpr size_t kTileVectors = 2;
constexpr size_t kTileLines = kLanes == 16 || HWY_ARCH_ARM ? 8 : 4;

template <bool kTransposed>
HWY_INLINE void add_tile(const Line* left, const Line* right, size_t depth, size_t line, size_t lane, Line* out) {
  Floats sums[kTileLines][kTileVectors];
  for (size_t i = 0; i < kTileLines; ++i) {
    for (size_t v = 0; v < kTileVectors; ++v) sums[i][v] = hn::Load(kF32, out[line + i].values + lane + v * kLanes);
  }
#pragma GCC unroll 2
  for (size_t k = 0; k < depth; ++k) {
    Floats vectors[kTileVectors];
    for (size_t v = 0; v < kTileVectors; ++v) vectors[v] = hn::Load(kF32, right[k].values + lane + v * kLanes);
#pragma GCC unroll 8
    for (size_t i = 0; i < kTileLines; ++i) {
      const Floats factor = splat(kTransposed ? left[k].values[line + i] : left[line + i].values[k]);
      for (size_t v = 0; v < kTileVectors; ++v) sums[i][v] = hn::MulAdd(factor, vectors[v], sums[i][v]);
    }
  }
  for (size_t i = 0; i < kTileLines; ++i) {
    for (size_t v = 0; v < kTileVectors; ++v) hn::Store(sums[i][v], kF32, out[line + i].values + lane + v * kLanes);
  }
}

template <bool kTransposed>
HWY_INLINE void add_tiles(const Line* left, const Line* right, size_t depth, size_t count, Line* out) {
  for (size_t line = 0; line < count; line += kTileLines) {
    for (size_t lane = 0; lane < kUnit; lane += kTileVectors * kLanes) {
      add_tile<kTransposed>(left, right, depth, line, lane, out);
    }
  }
}

void product(const Line* left, const Line* right, size_t count, Line* out) {
  add_tiles<false>(left, right, kUnit, count, out);
}

void transposed_product(const Line* left, const Line* right, size_t depth, Line* out) {
  add_tiles<true>(left, right, depth, kUnit, out);
}

}  // namespace
}  // namespace togguf::quant::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::quant {

HWY_EXPORT(product);
HWY_EXPORT(transposed_product);

void add_product(const Line* left, const Line* right, size_t count, Line* out) {
  HWY_DYNAMIC_DISPATCH(product)(left, right, count, out);
}

void add_transposed_product(const Line* left, const Line* right, size_t depth, Line* out) {
  HWY_DYNAMIC_DISPATCH(transposed_product)(left, right, depth, out);
}

}  // namespace togguf::quant
#endif
