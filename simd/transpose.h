#pragma once

#include <cstddef>

// Transposes a tile that fits the first-level cache.
namespace togguf::simd {

inline constexpr size_t kTileRows = 128;
inline constexpr size_t kTileColumns = 64;

struct Tile {
  // Rows of kTileColumns floats. A row of BF16 fills the first half of one.
  alignas(64) float rows[kTileRows][kTileColumns] = {};
};

// Writes the first `rows` entries of each of the first `columns` columns to `out[column] + offset`.
// `out` has kTileColumns entries, which are null for the columns that nobody wants.
void transpose_floats(const Tile& tile, size_t rows, size_t columns, float* const* out, size_t offset);
void transpose_bf16(const Tile& tile, size_t rows, size_t columns, float* const* out, size_t offset);

}  // namespace togguf::simd
