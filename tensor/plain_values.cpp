#include "tensor/plain_values.h"

#include <algorithm>

#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"

namespace togguf {

namespace {

std::optional<io::Dtype> plain_dtype(const SourceTensor& source) {
  if (const auto* plain = std::get_if<PlainEncoding>(&source.encoding)) return plain->dtype;
  return native_type(source) == TensorType::F32 ? std::optional(io::Dtype::F32) : std::nullopt;
}

}  // namespace

std::vector<double> read_plain_values(const View& view) {
  const std::optional<io::Dtype> dtype =
      view.pieces().size() == 1 ? plain_dtype(*view.pieces()[0].source) : std::nullopt;
  if (!dtype) throw view.mismatch("should not be quantized");
  const Piece& piece = view.pieces()[0];
  const uint32_t bytes = io::size_of(*dtype);
  const uint64_t span = piece.source_index(piece.size() - 1) - piece.offset + 1;
  io::StoredTensor stored = {.name = piece.source->name,
                             .dtype = *dtype,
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
