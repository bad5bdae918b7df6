#include "simd/moments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "simd/floats.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/moments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A block of sums fills half of the registers, of which x86 before AVX-512 has 16 and the others 32.
constexpr size_t kMomentLines = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 4 : 8;

// `down` and `across` are two stripes' shares of a pack: float[count][kMomentTile].
HWY_INLINE void add_tile(const float* HWY_RESTRICT down, const float* HWY_RESTRICT across, size_t count,
                         float* HWY_RESTRICT tile) {
  const hn::CappedTag<float, kMomentTile / 2> d;
  const size_t lanes = hn::Lanes(d);
  for (size_t row = 0; row < kMomentTile; row += kMomentLines) {
    for (size_t column = 0; column < kMomentTile; column += 2 * lanes) {
      float* out = tile + row * kMomentTile + column;
      hn::Vec<decltype(d)> sums[kMomentLines][2];
#pragma GCC unroll 8
      for (size_t line = 0; line < kMomentLines; ++line) {
        sums[line][0] = sums[line][1] = hn::Zero(d);
        __builtin_prefetch(out + line * kMomentTile);
        __builtin_prefetch(out + line * kMomentTile + lanes);
      }
      for (size_t k = 0; k < count; ++k) {
        const auto left = hn::LoadU(d, across + k * kMomentTile + column);
        const auto right = hn::LoadU(d, across + k * kMomentTile + column + lanes);
#pragma GCC unroll 8
        for (size_t line = 0; line < kMomentLines; ++line) {
          const auto factor = hn::Set(d, down[k * kMomentTile + row + line]);
          sums[line][0] = hn::MulAdd(factor, left, sums[line][0]);
          sums[line][1] = hn::MulAdd(factor, right, sums[line][1]);
        }
      }
#pragma GCC unroll 8
      for (size_t line = 0; line < kMomentLines; ++line, out += kMomentTile) {
        hn::StoreU(hn::Add(hn::LoadU(d, out), sums[line][0]), d, out);
        hn::StoreU(hn::Add(hn::LoadU(d, out + lanes), sums[line][1]), d, out + lanes);
      }
    }
  }
}

void add_outer_products(const float* pack, size_t count, size_t columns, size_t stripe, float* sums) {
  constexpr size_t kShare = kPackVectors * kMomentTile;
  for (size_t below = stripe; below < stripe_count(columns); ++below) {
    add_tile(pack + below * kShare, pack + stripe * kShare, count,
             sums + moment_index(columns, below * kMomentTile, stripe * kMomentTile));
  }
}

// Floats hold the sums of a few vectors, and doubles the rest.
void add_squares(const float* const* vectors, size_t count, size_t columns, double* sums) {
  constexpr size_t kFew = 32;
  const hn::ScalableTag<float> d;
  std::vector<float> partial(columns);
  for (size_t index = 0; index < count; ++index) {
    const float* vector = vectors[index];
    size_t i = 0;
    for (; i + hn::Lanes(d) <= columns; i += hn::Lanes(d)) {
      const auto some = hn::LoadU(d, vector + i);
      hn::StoreU(hn::Add(hn::Mul(some, some), hn::LoadU(d, &partial[i])), d, &partial[i]);
    }
    for (; i < columns; ++i) partial[i] += vector[i] * vector[i];
    if ((index + 1) % kFew != 0 && index + 1 != count) continue;
    for (i = 0; i < columns; ++i) sums[i] += partial[i];
    std::ranges::fill(partial, 0.0F);
  }
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(add_outer_products);
HWY_EXPORT(add_squares);

void pack_vectors(std::span<const float* const> vectors, size_t first, size_t columns, float* pack) {
  const size_t whole = columns - columns % kMomentTile;
  for (size_t k = 0; k < vectors.size(); ++k) {
    const float* vector = vectors[k] + first;
    float* out = pack + k * kMomentTile;
    for (size_t column = 0; column < whole; column += kMomentTile) {
      std::memcpy(out + column * kPackVectors, vector + column, kMomentTile * sizeof(float));
    }
    if (whole == columns) continue;
    out += whole * kPackVectors;
    std::fill(std::copy(vector + whole, vector + columns, out), out + kMomentTile, 0.0F);
  }
}

void add_outer_products(const float* pack, size_t count, size_t columns, size_t stripe, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_outer_products)(pack, count, columns, stripe, sums);
}

bool add_squares(std::span<const float* const> vectors, std::span<double> sums) {
  HWY_DYNAMIC_DISPATCH(add_squares)(vectors.data(), vectors.size(), sums.size(), sums.data());
  return std::ranges::all_of(sums, [](double sum) { return sum <= std::numeric_limits<float>::max(); });
}

void add_floats(std::span<const float> addends, float* sums) {
  for (size_t i = 0; i < addends.size(); ++i) sums[i] += addends[i];
}

void write_correlations(const float* sums, size_t columns, std::byte* out) {
  std::vector<float> scales(stripe_count(columns) * kMomentTile);
  for (size_t i = 0; i < columns; ++i) {
    const float diagonal = sums[moment_index(columns, i, i)];
    scales[i] = std::isnormal(diagonal) ? 1 / std::sqrt(diagonal) : 0;
  }
  std::vector<float> line(scales.size());
  for (size_t row = 1; row < columns; ++row) {
    const float scale = scales[row];
    for (size_t first = 0; first < row; first += kMomentTile) {
      const float* in = sums + moment_index(columns, row, first);
      for (size_t i = 0; i < kMomentTile; ++i) line[first + i] = in[i] * scale * scales[first + i];
    }
    narrow_to_f16(line.data(), row, out);
    out += 2 * row;
  }
}

}  // namespace togguf::simd
#endif
