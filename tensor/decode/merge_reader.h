#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "tensor/decode/piece_reader.h"
#include "tensor/merge.h"

namespace togguf {

// Gives the weights of a merged matrix. The base is read in the piece's order, and the product is then added to many of
// its lines at once, which a SourceDecoder, serving one run at a time, could not do. Thread-safe.
class MergeReader {
 public:
  // `span` and `bytes` as for PieceReader.
  MergeReader(const Merge& merge, SourceSpan span, std::span<const std::byte* const> bytes);

  // The piece's weights [first, first + count), without its scalar steps.
  void read(const Piece& piece, uint64_t first, uint64_t count, float* out) const;

  // The part of some LineFactors that is in memory: in one span, or in a span for each number of a line.
  struct LoadedFactors {
    const LineFactors* factors = nullptr;
    std::vector<SourceSpan> spans;
    std::vector<std::span<const std::byte* const>> bytes;
  };

 private:
  // Evenly spaced places along a row or a column.
  struct Places {
    bool along_row;
    uint64_t first;
    uint64_t step;
    uint64_t count;

    auto operator<=>(const Places&) const = default;
  };
  // The lines of which the same places are wanted, and where their weights are.
  struct Lines {
    std::vector<uint64_t> indices;
    std::vector<float*> weights;
  };
  using Segments = std::map<Places, Lines>;
  struct alignas(64) CacheLine {
    std::array<float, 16> values;
  };

  Segments segments_of(const Piece& piece, uint64_t first, uint64_t count, float* out) const;
  Segments read_sum(const Piece& piece, uint64_t first, uint64_t count, float* out) const;
  const float* panels_for(const Places& places) const;
  void apply_magnitudes(const Places& places, const Lines& lines) const;
  // Of each line in the span, its magnitude over its norm.
  const std::vector<float>& line_scales() const;

  const Merge& merge_;
  SourceSpan span_;
  std::vector<const std::byte*> bytes_;
  std::span<const std::byte* const> base_bytes_;
  std::unique_ptr<const MergeReader> earlier_;  // if the base is a merge too
  LoadedFactors of_rows_;
  LoadedFactors of_columns_;
  LoadedFactors lengths_;

  mutable std::mutex panels_mutex_;
  mutable std::map<Places, std::vector<CacheLine>> panels_;
  mutable std::mutex scales_mutex_;
  mutable std::vector<float> line_scales_;
};

}  // namespace togguf
