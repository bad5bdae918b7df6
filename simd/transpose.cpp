#include "simd/transpose.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/transpose.cpp"
#include <hwy/foreach_target.h>

#include "simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace togguf::simd::HWY_NAMESPACE {

using Words = hn::ScalableTag<uint32_t>;
constexpr size_t kWords = hn::MaxLanes(Words());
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

HWY_INLINE void store_column(hn::Vec<Words> column, size_t count, float* out, size_t offset) {
  if (!out) return;
  if (count >= kWords) return store_bytes(column, reinterpret_cast<std::byte*>(out + offset));
  std::byte whole[sizeof(float) * kWords];
  store_bytes(column, whole);
  std::memcpy(out + offset, whole, sizeof(float) * count);
}

// BF16 is transposed in pairs and split afterwards, which halves the shuffles.
template <size_t kPerWord>
HWY_INLINE void transpose_words(const Tile& tile, size_t rows, size_t columns, float* const* out, size_t offset) {
  for (size_t word = 0; word * kPerWord < columns; word += 4) {
    for (size_t row = 0; row < rows; row += kWords) {
      hn::Vec<Words> four[4];
      load_four_columns(&tile.rows[row][word], four);
      for (size_t i = 0; i < 4; ++i) {
        float* const* targets = out + (word + i) * kPerWord;
        if constexpr (kPerWord == 1) {
          store_column(four[i], rows - row, targets[0], offset + row);
        } else {
          store_column(hn::ShiftLeft<16>(four[i]), rows - row, targets[0], offset + row);
          store_column(hn::And(four[i], hn::Set(Words(), 0xFFFF0000)), rows - row, targets[1], offset + row);
        }
      }
    }
  }
}

void transpose_floats(const Tile& tile, size_t rows, size_t columns, float* const* out, size_t offset) {
  transpose_words<1>(tile, rows, columns, out, offset);
}

void transpose_bf16(const Tile& tile, size_t rows, size_t columns, float* const* out, size_t offset) {
  transpose_words<2>(tile, rows, columns, out, offset);
}

}  // namespace togguf::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace togguf::simd {

HWY_EXPORT(transpose_floats);
HWY_EXPORT(transpose_bf16);

void transpose_floats(const Tile& tile, size_t rows, size_t columns, float* const* out, size_t offset) {
  HWY_DYNAMIC_DISPATCH(transpose_floats)(tile, rows, columns, out, offset);
}

void transpose_bf16(const Tile& tile, size_t rows, size_t columns, float* const* out, size_t offset) {
  HWY_DYNAMIC_DISPATCH(transpose_bf16)(tile, rows, columns, out, offset);
}

}  // namespace togguf::simd
#endif
