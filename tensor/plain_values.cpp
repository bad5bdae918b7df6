#include "tensor/plain_values.h"

#include <algorithm>

#include "tensor/source_tensor.h"

namespace togguf {

std::vector<double> read_plain_values(const View& view) {
  const auto* plain =
      view.pieces().size() == 1 ? std::get_if<PlainEncoding>(&view.pieces()[0].source->encoding) : nullptr;
  if (plain == nullptr) throw view.mismatch("should not be quantized");
  const Piece& piece = view.pieces()[0];
  const uint32_t bytes = io::size_of(plain->dtype);
  const uint64_t span = piece.source_index(piece.size() - 1) - piece.offset + 1;
  io::StoredTensor stored = {.name = piece.source->name,
                             .dtype = plain->dtype,
                             .bytes = piece.source->bytes.part(piece.offset * bytes, span * bytes)};
  for (const Axis& axis : piece.axes) {
    stored.shape.push_back(axis.size);
    stored.strides.push_back(axis.stride);
  }
  return io::read_numbers(stored);
}

bool is_all_zero(const View& view) {
  return std::ranges::all_of(read_plain_values(view), [](double value) { return value == 0; });
}

}  // namespace togguf
