#include "simd/transpose.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/transpose.cpp"
#include <hwy/foreach_target.h>

#include "simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

using Words = hn::ScalableTag<uint32_t>;
constexpr size_t kWords = hn::MaxLanes(Words());
constexpr size_t kVectorBytes = kWords * sizeof(uint32_t);
static_assert(kTileRows % kWords == 0);

// Four words from each of rows 0, 4, 8 and so on, one row to a 128-bit block.
template <class D>
HWY_INLINE hn::Vec<D> load_every_fourth_row(D d, const float* corner) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return load_bytes(d, reinterpret_cast<const std::byte*>(corner));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_every_fourth_row(half, corner + hn::Lanes(half) * kTileColumns),
                       load_every_fourth_row(half, corner));
  }
}

// Interleaving stays within 128-bit blocks, so each block does a 4 x 4 transpose of its own, at any vector width.
HWY_INLINE void load_four_columns(const float* corner, hn::Vec<Words>* columns) {
  const Words d;
  const hn::Repartition<uint64_t, Words> d64;
  hn::Vec<Words> rows[4];
  for (size_t i = 0; i < 4; ++i) rows[i] = load_every_fourth_row(d, corner + i * kTileColumns);
  const auto left_top = hn::BitCast(d64, hn::InterleaveLower(d, rows[0], rows[1]));
  const auto left_bottom = hn::BitCast(d64, hn::InterleaveLower(d, rows[2], rows[3]));
  const auto right_top = hn::BitCast(d64, hn::InterleaveUpper(d, rows[0], rows[1]));
  const auto right_bottom = hn::BitCast(d64, hn::InterleaveUpper(d, rows[2], rows[3]));
  columns[0] = hn::BitCast(d, hn::InterleaveLower(d64, left_top, left_bottom));
  columns[1] = hn::BitCast(d, hn::InterleaveUpper(d64, left_top, left_bottom));
  columns[2] = hn::BitCast(d, hn::InterleaveLower(d64, right_top, right_bottom));
  columns[3] = hn::BitCast(d, hn::InterleaveUpper(d64, right_top, right_bottom));
}

HWY_INLINE void store_column(hn::Vec<Words> column, size_t bytes, std::byte* out, size_t offset) {
  if (!out) return;
  if (bytes >= kVectorBytes) return store_bytes(column, out + offset);
  std::byte whole[kVectorBytes];
  store_bytes(column, whole);
  std::memcpy(out + offset, whole, bytes);
}

void transpose(const Tile& tile, size_t bytes, size_t columns, std::byte* const* out, size_t offset) {
  for (size_t column = 0; column < columns; column += 4) {
    for (size_t done = 0; done < bytes; done += kVectorBytes) {
      hn::Vec<Words> four[4];
      load_four_columns(&tile.rows[done / sizeof(float)][column], four);
      for (size_t i = 0; i < 4; ++i) store_column(four[i], bytes - done, out[column + i], offset + done);
    }
  }
}

template <class D>
HWY_INLINE void pair_lanes(D d, const std::byte* upper, const std::byte* lower, float* out) {
  const hn::Rebind<uint16_t, D> halves;
  const auto second = hn::ShiftLeft<16>(hn::PromoteTo(d, load_bytes(halves, lower)));
  store_bytes(hn::Or(hn::PromoteTo(d, load_bytes(halves, upper)), second), reinterpret_cast<std::byte*>(out));
}

// Rows lie pages apart, where the processor does not look ahead by itself.
HWY_INLINE void prefetch_row(const std::byte* row, size_t bytes) {
  for (size_t i = 0; i < bytes; i += 64) __builtin_prefetch(row + i, 0, 2);
  __builtin_prefetch(row + bytes - 1, 0, 2);
}

void pair_bf16_rows(const std::byte* in, size_t stride, size_t rows, size_t columns, Tile& tile) {
  constexpr size_t kRowsAhead = 32;
  for (size_t row = 0; row < rows; row += 2) {
    const std::byte* upper = in + row * stride;
    const std::byte* lower = row + 1 < rows ? upper + stride : upper;
    prefetch_row(upper + kRowsAhead * stride, 2 * columns);
    prefetch_row(lower + kRowsAhead * stride, 2 * columns);
    float* out = tile.rows[row / 2];
    size_t i = 0;
    for (; i + kWords <= columns; i += kWords) pair_lanes(Words(), upper + 2 * i, lower + 2 * i, out + i);
    for (; i < columns; ++i) pair_lanes(hn::CappedTag<uint32_t, 1>(), upper + 2 * i, lower + 2 * i, out + i);
  }
}

// Sixteen columns. Wider vectors would interleave within their 128-bit blocks, and so mix the columns' order.
HWY_INLINE void join_byte_lanes(const std::byte* const* rows, size_t column, float* out) {
  const hn::Full128<uint8_t> d8;
  const hn::Full128<uint16_t> d16;
  hn::Vec<decltype(d8)> bytes[4];
  for (size_t i = 0; i < 4; ++i) bytes[i] = load_bytes(d8, rows[i] + column);
  const auto store = [&](auto upper, auto lower, float* place) HWY_ATTR {
    store_bytes(hn::InterleaveLower(d16, upper, lower), reinterpret_cast<std::byte*>(place));
    store_bytes(hn::InterleaveUpper(d16, upper, lower), reinterpret_cast<std::byte*>(place + 4));
  };
  store(hn::ZipLower(d16, bytes[0], bytes[1]), hn::ZipLower(d16, bytes[2], bytes[3]), out + column);
  store(hn::ZipUpper(d16, bytes[0], bytes[1]), hn::ZipUpper(d16, bytes[2], bytes[3]), out + column + 8);
}

void join_byte_rows(const std::byte* in, size_t stride, size_t rows, size_t columns, Tile& tile) {
  for (size_t row = 0; row < rows; row += 4) {
    const std::byte* four[4];
    for (size_t k = 0; k < 4; ++k) {
      four[k] = in + std::min(row + k, rows - 1) * stride;
      prefetch_row(four[k] + kTileColumns, columns);
    }
    float* out = tile.rows[row / 4];
    size_t i = 0;
    for (; i + 16 <= columns; i += 16) join_byte_lanes(four, i, out);
    for (; i < columns; ++i) {
      for (size_t k = 0; k < 4; ++k) reinterpret_cast<std::byte*>(out + i)[k] = four[k][i];
    }
  }
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(pair_bf16_rows);
HWY_EXPORT(join_byte_rows);
HWY_EXPORT(transpose);

void pair_bf16_rows(const std::byte* in, size_t stride, size_t rows, size_t columns, Tile& tile) {
  HWY_DYNAMIC_DISPATCH(pair_bf16_rows)(in, stride, rows, columns, tile);
}

void join_byte_rows(const std::byte* in, size_t stride, size_t rows, size_t columns, Tile& tile) {
  HWY_DYNAMIC_DISPATCH(join_byte_rows)(in, stride, rows, columns, tile);
}

void transpose(const Tile& tile, size_t bytes, size_t columns, std::byte* const* out, size_t offset) {
  HWY_DYNAMIC_DISPATCH(transpose)(tile, bytes, columns, out, offset);
}

}  // namespace togguf::simd
#endif
