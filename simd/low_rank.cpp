#include "simd/low_rank.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "simd/floats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/low_rank.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A block of sums fills three quarters of the registers, of which x86 before AVX-512 has 16 and the others 32.
constexpr size_t kBlockVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;

// Adds one panel's share to kLines lines, from their column `first` on. With kFromBf16, they start as `stored`.
template <size_t kLines, bool kFromBf16>
HWY_INLINE void add_panel(const float* HWY_RESTRICT factors, const float* HWY_RESTRICT panel, size_t rank, float scale,
                          const std::byte* const* stored, float* const* lines, size_t first) {
  constexpr size_t kBytesAhead = 4 * kPanelColumns;
  const hn::CappedTag<float, 16> d;
  const hn::Rebind<uint16_t, decltype(d)> halves;
  const hn::RebindToUnsigned<decltype(d)> words;
  using Vector = hn::Vec<decltype(d)>;
  const size_t lanes = hn::Lanes(d);
  for (size_t line = 0; kFromBf16 && line < kLines; ++line) {
    __builtin_prefetch(stored[line] + 2 * first + kBytesAhead, 0, 2);
    __builtin_prefetch(stored[line] + 2 * first + kBytesAhead + kPanelColumns, 0, 2);
  }
  for (size_t column = 0; column < kPanelColumns; column += kBlockVectors * lanes) {
    Vector sums[kLines][kBlockVectors];
#pragma GCC unroll 24
    for (size_t i = 0; i < kLines * kBlockVectors; ++i) sums[i / kBlockVectors][i % kBlockVectors] = hn::Zero(d);
    for (size_t k = 0; k < rank; ++k) {
      Vector across[kBlockVectors];
#pragma GCC unroll 4
      for (size_t v = 0; v < kBlockVectors; ++v) {
        across[v] = hn::LoadU(d, panel + k * kPanelColumns + column + v * lanes);
      }
#pragma GCC unroll 6
      for (size_t line = 0; line < kLines; ++line) {
        const Vector factor = hn::Set(d, factors[line * rank + k]);
#pragma GCC unroll 4
        for (size_t v = 0; v < kBlockVectors; ++v) sums[line][v] = hn::MulAdd(factor, across[v], sums[line][v]);
      }
    }
    // All loads come first: one that followed a store a multiple of 4 KiB away would wait for it.
#pragma GCC unroll 6
    for (size_t line = 0; line < kLines; ++line) {
#pragma GCC unroll 4
      for (size_t v = 0; v < kBlockVectors; ++v) {
        const size_t at = first + column + v * lanes;
        Vector base;
        if constexpr (kFromBf16) {
          const hn::Repartition<uint8_t, decltype(halves)> bytes;
          const auto bits =
              hn::BitCast(halves, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(stored[line]) + 2 * at));
          base = hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, bits)));
        } else {
          base = hn::LoadU(d, lines[line] + at);
        }
        sums[line][v] = hn::MulAdd(hn::Set(d, scale), sums[line][v], base);
      }
    }
#pragma GCC unroll 6
    for (size_t line = 0; line < kLines; ++line) {
      float* out = lines[line] + first + column;
#pragma GCC unroll 4
      for (size_t v = 0; v < kBlockVectors; ++v) hn::StoreU(sums[line][v], d, out + v * lanes);
    }
  }
}

// A panel stays in the first cache while every line passes it.
template <bool kFromBf16>
HWY_INLINE void add_whole_panels(const LowRankProduct& product, const std::byte* const* stored, float* const* lines,
                                 size_t count) {
  const size_t rank = product.rank;
  const float scale = product.scale;
  for (size_t first = 0; first + kPanelColumns <= product.columns; first += kPanelColumns) {
    const float* panel = product.panels + first * rank;
    for (size_t line = 0; line < count;) {
      const float* factors = product.line_factors + line * rank;
      const std::byte* const* from = kFromBf16 ? stored + line : nullptr;
      if (line + kProductLines <= count) {
        add_panel<kProductLines, kFromBf16>(factors, panel, rank, scale, from, lines + line, first);
        line += kProductLines;
      } else if (line + 2 <= count) {
        add_panel<2, kFromBf16>(factors, panel, rank, scale, from, lines + line, first);
        line += 2;
      } else {
        add_panel<1, kFromBf16>(factors, panel, rank, scale, from, lines + line, first);
        ++line;
      }
    }
  }
}

// `stored` may be null.
void add_low_rank(const LowRankProduct& product, const std::byte* const* stored, float* const* lines, size_t count) {
  if (stored != nullptr) {
    add_whole_panels<true>(product, stored, lines, count);
  } else {
    add_whole_panels<false>(product, stored, lines, count);
  }
  const size_t rank = product.rank;
  const size_t rest = product.columns % kPanelColumns;
  const size_t whole = product.columns - rest;
  for (size_t line = 0; line < count && rest > 0; ++line) {
    float padded[kPanelColumns] = {};
    float* const only_line = padded;
    if (stored != nullptr) {
      togguf::simd::widen_bf16(stored[line] + 2 * whole, rest, padded);
    } else {
      std::copy_n(lines[line] + whole, rest, padded);
    }
    add_panel<1, false>(product.line_factors + line * rank, product.panels + whole * rank, rank, product.scale, nullptr,
                        &only_line, 0);
    std::copy_n(padded, rest, lines[line] + whole);
  }
}

// The number of partial sums is fixed, so that their order does not depend on the vector width.
float euclidean_norm(const float* values, size_t count) {
  constexpr size_t kSums = 64;
  const hn::CappedTag<float, 16> d;
  HWY_ALIGN float sums[kSums] = {};
  const size_t whole = count - count % kSums;
  for (size_t first = 0; first < whole; first += kSums) {
#pragma GCC unroll 16
    for (size_t i = 0; i < kSums; i += hn::Lanes(d)) {
      const auto some = hn::LoadU(d, values + first + i);
      hn::Store(hn::MulAdd(some, some, hn::Load(d, sums + i)), d, sums + i);
    }
  }
  for (size_t i = whole; i < count; ++i) sums[i - whole] += values[i] * values[i];
  return static_cast<float>(std::sqrt(std::accumulate(sums, sums + kSums, 0.0)));
}

void scale_all(float* values, size_t count, float factor) {
  const hn::ScalableTag<float> d;
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    hn::StoreU(hn::Mul(hn::LoadU(d, values + i), hn::Set(d, factor)), d, values + i);
  }
  for (; i < count; ++i) values[i] *= factor;
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(add_low_rank);
HWY_EXPORT(euclidean_norm);
HWY_EXPORT(scale_all);

void add_low_rank(const LowRankProduct& product, std::span<float* const> lines) {
  HWY_DYNAMIC_DISPATCH(add_low_rank)(product, nullptr, lines.data(), lines.size());
}

void add_low_rank_to_bf16(const LowRankProduct& product, std::span<const std::byte* const> stored,
                          std::span<float* const> lines) {
  HWY_DYNAMIC_DISPATCH(add_low_rank)(product, stored.data(), lines.data(), lines.size());
}

float euclidean_norm(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(euclidean_norm)(values.data(), values.size());
}

void scale_all(std::span<float> values, float factor) {
  HWY_DYNAMIC_DISPATCH(scale_all)(values.data(), values.size(), factor);
}

}  // namespace togguf::simd
#endif
