#include "families/blocks/tied_head.h"

#include <algorithm>
#include <array>

#include "io/os/file.h"
#include "io/store/remote/remote.h"
#include "tensor/source_tensor.h"

namespace togguf::families {
namespace {

enum class Likeness { different, alike_where_read, same };

// Reads `end_bytes` at each end of the two, and windows spread over the rest.
Likeness compare_stored(const View& first, const View& second, uint64_t end_bytes) {
  constexpr uint64_t kWindows = 64;
  constexpr uint64_t kWindowBytes = 4096;
  constexpr uint64_t kReadBytes = 64 << 10;
  constexpr uint64_t kPrefetchBytes = 8 << 20;  // once the first read has shown no difference
  if (first.pieces().size() != 1 || second.pieces().size() != 1) return Likeness::different;
  const Piece& left_piece = first.pieces().at(0);
  const Piece& right_piece = second.pieces().at(0);
  const auto* left_plain = std::get_if<PlainEncoding>(&left_piece.source->encoding);
  const auto* right_plain = std::get_if<PlainEncoding>(&right_piece.source->encoding);
  if (left_plain == nullptr || right_plain == nullptr || left_plain->dtype != right_plain->dtype ||
      left_piece.axes != right_piece.axes) {
    return Likeness::different;
  }
  const io::ByteRange& left = left_piece.source->bytes;
  const io::ByteRange& right = right_piece.source->bytes;
  // PyTorch's files give tied weights one storage.
  if (left.file->path == right.file->path && left.offset == right.offset) return Likeness::same;

  const io::File left_file = io::File::open_to_read(left.file->path);
  const io::File right_file = io::File::open_to_read(right.file->path);
  const auto equal = [&](uint64_t start, uint64_t end) {
    for (uint64_t reads = 0; start < end; start += kReadBytes, ++reads) {
      if (const uint64_t ahead = std::min(kPrefetchBytes, end - start); reads % (kPrefetchBytes / kReadBytes) == 1) {
        io::prefetch(std::array{left.part(start, ahead), right.part(start, ahead)});
      }
      const uint64_t count = std::min(kReadBytes, end - start);
      if (left_file.read_at(left.offset + start, count) != right_file.read_at(right.offset + start, count))
        return false;
    }
    return true;
  };
  if (left.size / 2 <= end_bytes) return equal(0, left.size) ? Likeness::same : Likeness::different;
  std::vector<io::ByteRange> windows;
  for (uint64_t i = 1; i < kWindows; ++i) {
    for (const io::ByteRange& each : {left, right})
      windows.push_back(each.part(left.size / kWindows * i, kWindowBytes));
  }
  io::prefetch(windows);
  for (uint64_t i = 1; i < kWindows; ++i) {
    const uint64_t start = left.size / kWindows * i;
    if (!equal(start, start + kWindowBytes)) return Likeness::different;
  }
  const bool ends_equal = equal(left.size - end_bytes, left.size) && equal(0, end_bytes);
  return ends_equal ? Likeness::alike_where_read : Likeness::different;
}

}  // namespace

bool is_exact_copy(const View& head, const View& embedding) {
  return compare_stored(head, embedding, UINT64_MAX) == Likeness::same;
}

EmbeddingAndHead take_vocabulary(const Checkpoint& embedding, const Checkpoint& head, const Shape& shape, bool tied) {
  // Planning cannot wait for gigabytes. Training moves every row of a head, or else those of special and added tokens,
  // which vocabularies keep at their ends.
  constexpr uint64_t kEndBytes = 16 << 20;
  if (tied && !head.has("weight")) return {embedding.take("weight", shape)};
  if (tied && !embedding.has("weight")) return {head.take("weight", shape)};
  EmbeddingAndHead both = {embedding.take("weight", shape), head.take("weight", shape)};
  if (!tied) return both;

  const std::string name = head.full_name("weight");
  const Likeness likeness = compare_stored(both.embedding, *both.head, kEndBytes);
  if (likeness == Likeness::different) {
    head.notice("tied-head-differs",
                fmt::format("tie_word_embeddings is set, but {} differs from the embedding, so both are kept", name));
    return both;
  }
  if (likeness == Likeness::alike_where_read) {
    head.notice(
        "tied-head-sampled",
        fmt::format("left out {} as a copy of the embedding, judged by its ends and samples; if other rows of it "
                    "were trained, set tie_word_embeddings to false in config.json",
                    name));
  }
  return {both.embedding};
}

}  // namespace togguf::families
