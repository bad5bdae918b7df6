#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"

namespace togguf {

// A span of a source tensor, with a pointer to each of its source_ranges().
struct LoadedSpan {
  const SourceTensor& source;
  SourceSpan span;
  std::span<const std::byte* const> bytes;
};

// Decodes a span of one source tensor, in the tensor's own coordinates. It keeps scratch space, so it serves one
// thread.
class SourceDecoder {
 public:
  // `bytes` as for PieceReader.
  static std::unique_ptr<SourceDecoder> create(const SourceTensor& source, SourceSpan span,
                                               std::span<const std::byte* const> bytes);
  virtual ~SourceDecoder() = default;

  virtual void decode(uint64_t first, uint64_t count, float* out) = 0;

  // Weights `stride` apart, where the encoding stores them together. Returns false where it does not.
  virtual bool decode_strided(uint64_t /*first*/, uint64_t /*stride*/, uint64_t /*count*/, float* /*out*/) {
    return false;
  }

  // Whether weights `stride` apart are a column of one-byte codes, which decode_column() takes.
  virtual bool has_byte_columns(uint64_t /*stride*/) const { return false; }
  // The weights from `first` down, given their codes side by side.
  virtual void decode_column(uint64_t /*first*/, uint64_t /*count*/, const std::byte* /*codes*/, float* /*out*/) {}

  // The byte that holds the weight, or the start of its block.
  virtual const std::byte* locate(uint64_t index) const = 0;

  // Whole blocks of native_type(). Returns how many scales had to be rounded.
  virtual uint64_t move(uint64_t first, uint64_t count, std::byte* out);
};

// F32, F16, BF16, F64, E4M3, E8M0, I32 or I64 numbers as floats.
void widen(io::Dtype dtype, const std::byte* in, size_t count, float* out);

// A g_idx tensor of `count` entries. Refuses one that points outside the `groups` scales.
std::vector<int32_t> checked_groups(const SourceTensor& source, const std::byte* indices, size_t count,
                                    uint64_t groups);

// source_ranges(), native_type() and SourceDecoder::create() visit the source's encoding, so a new one does not compile
// until it has an overload of each of these three.
std::vector<io::ByteRange> ranges_for(const ScaledEncoding& encoding, const SourceTensor& source, SourceSpan span);
std::optional<TensorType> native_type_for(const ScaledEncoding& encoding);
std::unique_ptr<SourceDecoder> decoder_for(const ScaledEncoding& encoding, const LoadedSpan& loaded);

std::vector<io::ByteRange> ranges_for(const GptqEncoding& encoding, const SourceTensor& source, SourceSpan span);
inline std::optional<TensorType> native_type_for(const GptqEncoding& /*encoding*/) { return std::nullopt; }
std::unique_ptr<SourceDecoder> decoder_for(const GptqEncoding& encoding, const LoadedSpan& loaded);

std::vector<io::ByteRange> ranges_for(const AwqEncoding& encoding, const SourceTensor& source, SourceSpan span);
inline std::optional<TensorType> native_type_for(const AwqEncoding& /*encoding*/) { return std::nullopt; }
std::unique_ptr<SourceDecoder> decoder_for(const AwqEncoding& encoding, const LoadedSpan& loaded);

std::vector<io::ByteRange> ranges_for(const AffineEncoding& encoding, const SourceTensor& source, SourceSpan span);
inline std::optional<TensorType> native_type_for(const AffineEncoding& /*encoding*/) { return std::nullopt; }
std::unique_ptr<SourceDecoder> decoder_for(const AffineEncoding& encoding, const LoadedSpan& loaded);

std::vector<io::ByteRange> ranges_for(const CodeBookEncoding& encoding, const SourceTensor& source, SourceSpan span);
inline std::optional<TensorType> native_type_for(const CodeBookEncoding& /*encoding*/) { return std::nullopt; }
std::unique_ptr<SourceDecoder> decoder_for(const CodeBookEncoding& encoding, const LoadedSpan& loaded);

std::vector<io::ByteRange> ranges_for(const ProductEncoding& encoding, const SourceTensor& source, SourceSpan span);
inline std::optional<TensorType> native_type_for(const ProductEncoding& /*encoding*/) { return std::nullopt; }
std::unique_ptr<SourceDecoder> decoder_for(const ProductEncoding& encoding, const LoadedSpan& loaded);

std::vector<io::ByteRange> ranges_for(const MergedEncoding& encoding, const SourceTensor& source, SourceSpan span);
inline std::optional<TensorType> native_type_for(const MergedEncoding& /*encoding*/) { return std::nullopt; }
// Throws: a PieceReader gives merges to a MergeReader.
std::unique_ptr<SourceDecoder> decoder_for(const MergedEncoding& encoding, const LoadedSpan& loaded);

}  // namespace togguf
