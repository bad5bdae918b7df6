#include <algorithm>
#include <functional>

#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

class ProductDecoder final : public SourceDecoder {
 public:
  ProductDecoder(const ProductEncoding& encoding, const LoadedSpan& loaded)
      : encoding_(encoding), first_(loaded.span.first), elements_(loaded.bytes[0]), factors_(loaded.bytes[1]) {}

  void decode(uint64_t first, uint64_t count, float* out) override {
    const io::Dtype factor_type = encoding_.factors.dtype;
    widened_.resize(count);
    widen(factor_type, factors_ + (first - first_) * size_of(factor_type), count, widened_.data());
    widen(encoding_.dtype, locate(first), count, out);
    std::transform(out, out + count, widened_.begin(), out, std::multiplies<>());
  }

  const std::byte* locate(uint64_t index) const override {
    return elements_ + (index - first_) * size_of(encoding_.dtype);
  }

 private:
  const ProductEncoding& encoding_;
  uint64_t first_;
  const std::byte* elements_;
  const std::byte* factors_;
  std::vector<float> widened_;
};

}  // namespace

std::vector<io::ByteRange> ranges_for(const ProductEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  const auto part = [span](const io::ByteRange& bytes, io::Dtype dtype) {
    return bytes.part(span.first * size_of(dtype), (span.end - span.first) * size_of(dtype));
  };
  return {part(source.bytes, encoding.dtype), part(encoding.factors.bytes, encoding.factors.dtype)};
}

std::unique_ptr<SourceDecoder> decoder_for(const ProductEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<ProductDecoder>(encoding, loaded);
}

}  // namespace togguf
