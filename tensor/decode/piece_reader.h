#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/tensor_type.h"
#include "io/os/file.h"
#include "tensor/view.h"

namespace togguf {

class MergeReader;

// Weights [first, end) of a source tensor, in its own coordinates.
struct SourceSpan {
  uint64_t first = 0;
  uint64_t end = 0;
};

// The bytes that decoding the span needs: weights, scales and so on. None for a constant.
std::vector<io::ByteRange> source_ranges(const SourceTensor& source, SourceSpan span);

// The GGUF type that holds the source's weights as they are, if there is one: BF16 for BF16, a GGUF tensor's own,
// MXFP4 for MXFP4, Q4_0 for symmetric INT4 in groups of 32. NVFP4 and FP8 have one only after separate_scales().
std::optional<TensorType> native_type(const SourceTensor& source);

// Whether PieceReader::move() can give the piece as `type`, without a detour through floats.
bool moves_unchanged(const Piece& piece, TensorType type);

// Gives a piece's weights in the view's order, from source bytes that are in memory. Thread-safe.
class PieceReader {
 public:
  // `bytes` points at each of source_ranges(*piece.source, span), at any alignment. Every weight that is asked for
  // lies in the span. The piece must outlive the reader.
  PieceReader(const Piece& piece, SourceSpan span, std::span<const std::byte* const> bytes);

  // The same bytes, for another piece of the same source.
  PieceReader(const Piece& piece, const PieceReader& other)
      : piece_(piece), span_(other.span_), bytes_(other.bytes_), merge_(other.merge_) {}

  // How many weights, in whole rows, one call should ask for: few enough for the cache, enough for a transposed piece.
  uint64_t strip_size(uint64_t row_length) const;

  // The piece's weights [first, first + count), with its scalar steps applied.
  void read(uint64_t first, uint64_t count, float* out) const;

  // Whether the weights are stored as BF16 and need no arithmetic, so that read_bf16() can give them.
  bool gives_bf16() const;
  // Points into the source where they lie in order, and else gathers them in `spare`.
  const std::byte* read_bf16(uint64_t first, uint64_t count, std::byte* spare) const;

  // The same weights as blocks of the native type. Returns how many scales had to be rounded to fit F16.
  uint64_t move(uint64_t first, uint64_t count, std::byte* out) const;

 private:
  void decode(uint64_t first, uint64_t count, float* out) const;

  const Piece& piece_;
  SourceSpan span_;
  std::vector<const std::byte*> bytes_;
  std::shared_ptr<const MergeReader> merge_;  // if the source is one
};

}  // namespace togguf
