#include "families/blocks/stored_values.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"

namespace togguf::families {
namespace {

std::string read_stored_bytes(const io::ByteRange& range) {
  return io::File::open_to_read(range.file->path).read_at(range.offset, range.size);
}

}  // namespace

std::vector<float> read_stored_weights(const View& view) {
  constexpr uint64_t kMaxWeights = uint64_t{1} << 24;
  if (element_count(view.shape()) > kMaxWeights) {
    throw view.mismatch(fmt::format("togguf takes at most {} weights there", kMaxWeights));
  }
  std::vector<float> weights(element_count(view.shape()));
  float* out = weights.data();
  for (const Piece& piece : view.pieces()) {
    const SourceSpan span = {piece.offset, piece.source_index(piece.size() - 1) + 1};
    std::vector<std::string> copies;
    for (const io::ByteRange& range : source_ranges(*piece.source, span)) copies.push_back(read_stored_bytes(range));
    std::vector<const std::byte*> bytes(copies.size());
    std::ranges::transform(copies, bytes.begin(),
                           [](const std::string& copy) { return reinterpret_cast<const std::byte*>(copy.data()); });
    PieceReader(piece, span, bytes).read(0, piece.size(), out);
    out += piece.size();
  }
  return weights;
}

std::vector<uint64_t> read_stored_integers(const View& view) {
  const Piece& piece = view.pieces().at(0);
  const auto* plain = std::get_if<PlainEncoding>(&piece.source->encoding);
  if (plain == nullptr || plain->dtype != io::Dtype::I64) throw view.mismatch("should hold I64");
  const std::string bytes = read_stored_bytes(piece.source->bytes);
  std::vector<uint64_t> integers(piece.size());
  for (size_t i = 0; i < integers.size(); ++i) {
    std::memcpy(&integers[i], &bytes[piece.source_index(i) * sizeof(uint64_t)], sizeof(uint64_t));
  }
  return integers;
}

}  // namespace togguf::families
