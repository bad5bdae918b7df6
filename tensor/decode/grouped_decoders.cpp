// MLX's affine weights and bitsandbytes' 4-bit ones: one run of codes, cut into groups without regard to rows.

#include <algorithm>
#include <array>
#include <cstring>

#include "simd/packed.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

constexpr uint64_t kScaleLevels = 256;

// Entries [first, last] of a table.
io::ByteRange table_entries(const Table& table, uint64_t first, uint64_t last) {
  return table.bytes.part(first * size_of(table.dtype), (last + 1 - first) * size_of(table.dtype));
}

// From the start of the span's first group.
io::ByteRange grouped_codes(const SourceTensor& source, SourceSpan span, uint32_t bits, uint64_t group_size) {
  const uint64_t start = round_down(span.first, group_size) * bits / 8;
  return source.bytes.part(start, divide_up(span.end * bits, 8) - start);
}

// The kernels start at a group's first code, so a group that is entered later goes through a copy.
class GroupedDecoder : public SourceDecoder {
 public:
  GroupedDecoder(uint32_t bits, uint64_t group_size, const LoadedSpan& loaded)
      : bits_(bits), group_size_(group_size), first_group_(loaded.span.first / group_size), codes_(loaded.bytes[0]) {}

  void decode(uint64_t first, uint64_t count, float* out) final {
    uint64_t group = first / group_size_;
    if (const uint64_t skipped = first % group_size_; skipped > 0) {
      const uint64_t length = std::min(count, group_size_ - skipped);
      cut_group_.resize(skipped + length);
      decode_groups(group++, cut_group_.size(), cut_group_.data());
      out = std::copy_n(cut_group_.data() + skipped, length, out);
      count -= length;
    }
    if (count > 0) decode_groups(group, count, out);
  }

  const std::byte* locate(uint64_t index) const final {
    return codes_ + (index - first_group_ * group_size_) * bits_ / 8;
  }

 protected:
  // `count` weights from the start of `group`.
  virtual void decode_groups(uint64_t group, uint64_t count, float* out) = 0;

  uint64_t first_group() const { return first_group_; }

  // As floats, the entries for those weights of a table that is loaded from the first group on.
  void load_entries(io::Dtype dtype, const std::byte* loaded, uint64_t group, uint64_t count,
                    std::vector<float>& entries) const {
    entries.resize(divide_up(count, group_size_));
    widen(dtype, loaded + (group - first_group_) * size_of(dtype), entries.size(), entries.data());
  }

 private:
  uint32_t bits_;
  uint64_t group_size_;
  uint64_t first_group_;
  const std::byte* codes_;
  std::vector<float> cut_group_;
};

class AffineDecoder final : public GroupedDecoder {
 public:
  AffineDecoder(const AffineEncoding& encoding, const LoadedSpan& loaded)
      : GroupedDecoder(encoding.bits, encoding.group_size, loaded), encoding_(encoding), bytes_(loaded.bytes) {}

 private:
  void decode_groups(uint64_t group, uint64_t count, float* out) override {
    load_entries(encoding_.scales.dtype, bytes_[1], group, count, scales_);
    load_entries(encoding_.biases.dtype, bytes_[2], group, count, biases_);
    simd::decode_affine(encoding_.bits, locate(group * encoding_.group_size), count,
                        {.scales = scales_.data(), .biases = biases_.data(), .size = encoding_.group_size}, out);
  }

  const AffineEncoding& encoding_;
  std::span<const std::byte* const> bytes_;  // codes, scales, biases
  std::vector<float> scales_;
  std::vector<float> biases_;
};

class CodeBookDecoder final : public GroupedDecoder {
 public:
  CodeBookDecoder(const CodeBookEncoding& encoding, const LoadedSpan& loaded)
      : GroupedDecoder(4, encoding.block_size, loaded), encoding_(encoding), bytes_(loaded.bytes) {
    std::memcpy(levels_.data(), bytes_[2], sizeof levels_);
    if (encoding_.quantized_scales) std::memcpy(scale_levels_.data(), bytes_[3], sizeof scale_levels_);
  }

 private:
  void decode_groups(uint64_t group, uint64_t count, float* out) override {
    if (encoding_.quantized_scales) {
      decode_scales(*encoding_.quantized_scales, group, divide_up(count, encoding_.block_size));
    } else {
      load_entries(encoding_.scales.dtype, bytes_[1], group, count, scales_);
    }
    simd::decode_code_book(locate(group * encoding_.block_size), count,
                           {.levels = levels_.data(), .scales = scales_.data(), .size = encoding_.block_size}, out);
  }

  void decode_scales(const CodeBookEncoding::QuantizedScales& quantized, uint64_t first, uint64_t count) {
    scales_.resize(count);
    const std::byte* codes = bytes_[1] + (first - first_group());
    for (uint64_t i = 0; i < count;) {
      const uint64_t block = (first + i) / quantized.block_size;
      const uint64_t entry = block - first_group() / quantized.block_size;
      float scale = 0;
      widen(quantized.scales.dtype, bytes_[4] + entry * size_of(quantized.scales.dtype), 1, &scale);
      for (const uint64_t end = std::min(count, (block + 1) * quantized.block_size - first); i < end; ++i) {
        scales_[i] = scale_levels_[std::to_integer<uint8_t>(codes[i])] * scale + quantized.offset;
      }
    }
  }

  const CodeBookEncoding& encoding_;
  std::span<const std::byte* const> bytes_;  // codes, scales, levels, then the scales' own levels and scales
  std::array<float, 16> levels_ = {};
  std::array<float, kScaleLevels> scale_levels_ = {};
  std::vector<float> scales_;
};

}  // namespace

std::vector<io::ByteRange> ranges_for(const AffineEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  const uint64_t first = span.first / encoding.group_size;
  const uint64_t last = (span.end - 1) / encoding.group_size;
  return {grouped_codes(source, span, encoding.bits, encoding.group_size), table_entries(encoding.scales, first, last),
          table_entries(encoding.biases, first, last)};
}

std::unique_ptr<SourceDecoder> decoder_for(const AffineEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<AffineDecoder>(encoding, loaded);
}

std::vector<io::ByteRange> ranges_for(const CodeBookEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  const uint64_t first = span.first / encoding.block_size;
  const uint64_t last = (span.end - 1) / encoding.block_size;
  std::vector<io::ByteRange> ranges = {grouped_codes(source, span, 4, encoding.block_size),
                                       table_entries(encoding.scales, first, last), encoding.levels};
  if (const auto& quantized = encoding.quantized_scales) {
    ranges.push_back(quantized->levels);
    ranges.push_back(table_entries(quantized->scales, first / quantized->block_size, last / quantized->block_size));
  }
  return ranges;
}

std::unique_ptr<SourceDecoder> decoder_for(const CodeBookEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<CodeBookDecoder>(encoding, loaded);
}

}  // namespace togguf
