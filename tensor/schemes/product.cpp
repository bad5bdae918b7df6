#include "tensor/schemes/product.h"

#include "tensor/source_tensor.h"

namespace togguf {
namespace {

Table as_factors(const View& view) {
  const Piece& piece = view.pieces().at(0);
  const auto* plain = std::get_if<PlainEncoding>(&piece.source->encoding);
  if (plain == nullptr || !piece.steps.empty() || piece.axes != std::vector<Axis>{{element_count(view.shape()), 1}}) {
    throw view.mismatch("should be stored in order, and not quantized");
  }
  const uint64_t size = size_of(plain->dtype);
  return {.bytes = piece.source->bytes.part(piece.offset * size, piece.size() * size), .dtype = plain->dtype};
}

}  // namespace

View elementwise_product(const View& first, const View& second) {
  const Table elements = as_factors(first);
  const ProductEncoding encoding = {.dtype = elements.dtype, .factors = as_factors(second.expect(first.shape()))};
  const SourceTensor source = {.name = first.pieces()[0].source->name, .bytes = elements.bytes, .encoding = encoding};
  return View::of(std::make_shared<const SourceTensor>(source), first.shape());
}

}  // namespace togguf
