#pragma once

#include <cstddef>

// Transposes a tile that fits the first-level cache.
namespace togguf::simd {

inline constexpr size_t kTileRows = 128;
inline constexpr size_t kTileColumns = 64;

struct Tile {
  // Each entry is a float, or two BF16 weights or four 8-bit codes from neighbouring rows.
  alignas(64) float rows[kTileRows][kTileColumns] = {};
};

// Fills the tile from up to 2 * kTileRows rows of BF16 that start `stride` bytes apart.
void pair_bf16_rows(const std::byte* in, size_t stride, size_t rows, size_t columns, Tile& tile);
// Likewise, from up to 4 * kTileRows rows of bytes.
void join_byte_rows(const std::byte* in, size_t stride, size_t rows, size_t columns, Tile& tile);

// Writes the first `bytes` of each of the first `columns` columns to `out[column] + offset`.
// `out` has kTileColumns entries, which are null for the columns that nobody wants.
void transpose(const Tile& tile, size_t bytes, size_t columns, std::byte* const* out, size_t offset);

}  // namespace togguf::simd
