#include "families/tied_head.h"

#include <algorithm>

#include "families/source_tensor.h"
#include "io/file.h"

namespace togguf::families {
namespace {

// The planner reads no large tensor, so this compares windows spread over the two. Training moves every row of a
// head that has come loose from its embedding.
bool stores_same_weights(const View& first, const View& second) {
  constexpr uint64_t kWindows = 64;
  constexpr uint64_t kWindowBytes = 4096;
  const Piece& left_piece = first.pieces().at(0);
  const Piece& right_piece = second.pieces().at(0);
  const io::ByteRange& left = left_piece.source->bytes;
  const io::ByteRange& right = right_piece.source->bytes;
  if (!left.file || !right.file || left.size != right.size || left_piece.axes != right_piece.axes) return false;

  const io::File left_file = io::File::open_to_read(left.file->path);
  const io::File right_file = io::File::open_to_read(right.file->path);
  const uint64_t window = std::min(kWindowBytes, left.size);
  for (uint64_t i = 0; i < kWindows; ++i) {
    const uint64_t start = (left.size - window) * i / (kWindows - 1);
    if (left_file.read_at(left.offset + start, window) != right_file.read_at(right.offset + start, window)) {
      return false;
    }
  }
  return true;
}

}  // namespace

EmbeddingAndHead take_vocabulary(const Checkpoint& embedding, const Checkpoint& head, const Shape& shape, bool tied) {
  if (tied && !head.has("weight")) return {embedding.take("weight", shape)};
  if (tied && !embedding.has("weight")) return {head.take("weight", shape)};
  EmbeddingAndHead both = {embedding.take("weight", shape), head.take("weight", shape)};
  if (!tied) return both;
  if (stores_same_weights(both.embedding, *both.head)) return {both.embedding};
  head.notice(fmt::format("tie_word_embeddings is set, but {} differs from the embedding, so both are kept",
                          head.full_name("weight")));
  return both;
}

}  // namespace togguf::families
