#include "tensor/decode/source_decoder.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "simd/codes.h"
#include "simd/floats.h"

namespace togguf {
namespace {

class PlainDecoder final : public SourceDecoder {
 public:
  PlainDecoder(io::Dtype dtype, uint64_t first, const std::byte* bytes)
      : dtype_(dtype), size_(size_of(dtype)), first_(first), bytes_(bytes) {}

  void decode(uint64_t first, uint64_t count, float* out) override { widen(dtype_, locate(first), count, out); }

  const std::byte* locate(uint64_t index) const override { return bytes_ + (index - first_) * size_; }

  uint64_t move(uint64_t first, uint64_t count, std::byte* out) override {
    std::memcpy(out, locate(first), count * size_);
    return 0;
  }

 private:
  io::Dtype dtype_;
  uint64_t size_;
  uint64_t first_;
  const std::byte* bytes_;
};

class GgufDecoder final : public SourceDecoder {
 public:
  GgufDecoder(const GgufEncoding& encoding, uint64_t first, const std::byte* bytes)
      : layout_(layout_of(encoding.type)),
        dequantize_(encoding.dequantize),
        first_block_(first / layout_.block_weights),
        bytes_(bytes) {}

  void decode(uint64_t first, uint64_t count, float* out) override {
    const uint64_t block = layout_.block_weights;
    while (count > 0) {
      const uint64_t skipped = first % block;
      uint64_t done = round_down(count, block);
      if (skipped == 0 && done > 0) {
        dequantize_(layout_.type, locate(first), done, out);
      } else {
        done = std::min(count, block - skipped);
        cut_block_.resize(block);
        dequantize_(layout_.type, locate(first), block, cut_block_.data());
        std::copy_n(cut_block_.data() + skipped, done, out);
      }
      first += done;
      count -= done;
      out += done;
    }
  }

  const std::byte* locate(uint64_t index) const override {
    return bytes_ + (index / layout_.block_weights - first_block_) * layout_.block_bytes;
  }

  uint64_t move(uint64_t first, uint64_t count, std::byte* out) override {
    std::memcpy(out, locate(first), byte_size(layout_.type, count));
    return 0;
  }

 private:
  const TypeLayout& layout_;
  decltype(GgufEncoding::dequantize) dequantize_;
  uint64_t first_block_;
  const std::byte* bytes_;
  std::vector<float> cut_block_;
};

template <typename Number>
void cast_to_floats(const std::byte* in, size_t count, float* out) {
  for (size_t i = 0; i < count; ++i) {
    Number value = 0;
    std::memcpy(&value, in + i * sizeof value, sizeof value);
    out[i] = static_cast<float>(value);
  }
}

std::vector<io::ByteRange> ranges_for(const PlainEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  const uint64_t size = size_of(encoding.dtype);
  return {source.bytes.part(span.first * size, (span.end - span.first) * size)};
}

std::optional<TensorType> native_type_for(const PlainEncoding& encoding) {
  if (encoding.dtype == io::Dtype::F32) return TensorType::F32;
  if (encoding.dtype == io::Dtype::F16) return TensorType::F16;
  if (encoding.dtype == io::Dtype::BF16) return TensorType::BF16;
  if (encoding.dtype == io::Dtype::F8_E4M3) return TensorType::F8_E4M3;
  return std::nullopt;
}

std::unique_ptr<SourceDecoder> decoder_for(const PlainEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<PlainDecoder>(encoding.dtype, loaded.span.first, loaded.bytes[0]);
}

std::vector<io::ByteRange> ranges_for(const GgufEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  const uint64_t start = byte_size(encoding.type, span.first);
  const uint64_t end = byte_size(encoding.type, round_up(span.end, layout_of(encoding.type).block_weights));
  return {source.bytes.part(start, end - start)};
}

std::optional<TensorType> native_type_for(const GgufEncoding& encoding) { return encoding.type; }

std::unique_ptr<SourceDecoder> decoder_for(const GgufEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<GgufDecoder>(encoding, loaded.span.first, loaded.bytes[0]);
}

std::vector<io::ByteRange> ranges_for(const ConstantEncoding& /*encoding*/, const SourceTensor& /*source*/,
                                      SourceSpan /*span*/) {
  return {};
}

std::optional<TensorType> native_type_for(const ConstantEncoding& /*encoding*/) { return std::nullopt; }

std::unique_ptr<SourceDecoder> decoder_for(const ConstantEncoding& encoding, const LoadedSpan& /*loaded*/) {
  return std::make_unique<PlainDecoder>(io::Dtype::F32, 0, std::as_bytes(std::span(encoding.values)).data());
}

}  // namespace

void widen(io::Dtype dtype, const std::byte* in, size_t count, float* out) {
  switch (dtype) {
    case io::Dtype::BF16:
      return simd::widen_bf16(in, count, out);
    case io::Dtype::F16:
      return simd::widen_f16(in, count, out);
    case io::Dtype::F32:
      std::memcpy(out, in, count * sizeof(float));
      return;
    case io::Dtype::F8_E8M0:
      return simd::widen_e8m0(in, count, out);
    case io::Dtype::F8_E4M3:
      return simd::widen_e4m3(in, count, out);
    case io::Dtype::F64:
      return cast_to_floats<double>(in, count, out);
    case io::Dtype::I32:
      return cast_to_floats<int32_t>(in, count, out);
    case io::Dtype::I64:
      return cast_to_floats<int64_t>(in, count, out);
    default:
      throw Error("cannot decode {} as weights", name_of(dtype));
  }
}

std::vector<int32_t> checked_groups(const SourceTensor& source, const std::byte* indices, size_t count,
                                    uint64_t groups) {
  std::vector<int32_t> checked(count);
  std::memcpy(checked.data(), indices, count * sizeof(int32_t));
  int32_t least = 0;
  int32_t most = 0;
  for (const int32_t group : checked) {
    least = std::min(least, group);
    most = std::max(most, group);
  }
  if (least < 0 || static_cast<uint64_t>(most) >= groups) {
    throw InputError(source.bytes.file->path, "the g_idx of {} names group {}, but there are {} groups", source.name,
                     least < 0 ? least : most, groups);
  }
  return checked;
}

std::vector<io::ByteRange> source_ranges(const SourceTensor& source, SourceSpan span) {
  return std::visit([&](const auto& encoding) { return ranges_for(encoding, source, span); }, source.encoding);
}

std::optional<TensorType> native_type(const SourceTensor& source) {
  return std::visit([](const auto& encoding) { return native_type_for(encoding); }, source.encoding);
}

std::unique_ptr<SourceDecoder> SourceDecoder::create(const SourceTensor& source, SourceSpan span,
                                                     std::span<const std::byte* const> bytes) {
  return std::visit([&](const auto& encoding) { return decoder_for(encoding, {source, span, bytes}); },
                    source.encoding);
}

uint64_t SourceDecoder::move(uint64_t /*first*/, uint64_t /*count*/, std::byte* /*out*/) {
  throw std::logic_error("moved weights that have no native type");
}

}  // namespace togguf
