#pragma once

#include <string>
#include <vector>

#include "io/os/file.h"
#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"
#include "tensor/view.h"

namespace togguf::test {

// A reader of the piece's weights [first, end), over copies of exactly the bytes that source_ranges() names for them.
class LoadedPiece {
 public:
  LoadedPiece(const Piece& piece, uint64_t first, uint64_t end) : piece_(piece), span_{UINT64_MAX, 0} {
    for (uint64_t i = first; i < end; ++i) {
      const uint64_t index = piece.source_index(i);
      span_ = {std::min(span_.first, index), std::max(span_.end, index + 1)};
    }
    for (const io::ByteRange& range : source_ranges(*piece.source, span_)) {
      std::vector<std::byte>& copy = copies_.emplace_back(range.size + 1);  // one more, to misalign it
      io::File::open_to_read(range.file->path).read_at(range.offset, std::span(copy).subspan(1));
      bytes_.push_back(copy.data() + 1);
    }
  }

  PieceReader reader() const { return {piece_, span_, bytes_}; }

 private:
  const Piece& piece_;
  SourceSpan span_;
  std::vector<std::vector<std::byte>> copies_;
  std::vector<const std::byte*> bytes_;
};

// The view's weights in row-major order.
inline std::vector<float> view_values(const View& view) {
  std::vector<float> values(element_count(view.shape()));
  float* out = values.data();
  for (const Piece& piece : view.pieces()) {
    if (piece.size() == 0) continue;
    LoadedPiece(piece, 0, piece.size()).reader().read(0, piece.size(), out);
    out += piece.size();
  }
  return values;
}

}  // namespace togguf::test
