// AWQ stores [inputs, outputs] and packs along the rows, so the model's matrix is read through transposed tiles.

#include <algorithm>

#include "simd/packed.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

constexpr uint64_t kAwqWordCodes = 8;

class AwqDecoder final : public SourceDecoder {
 public:
  AwqDecoder(const AwqEncoding& encoding, const LoadedSpan& loaded)
      : encoding_(encoding),
        first_weight_(round_down(loaded.span.first, kAwqWordCodes)),
        first_group_(loaded.span.first / encoding.outputs / encoding.group_size),
        bytes_(loaded.bytes) {}

  void decode(uint64_t first, uint64_t count, float* out) override {
    for (uint64_t input = first / encoding_.outputs, output = first % encoding_.outputs; count > 0;
         ++input, output = 0) {
      const uint64_t length = std::min(count, encoding_.outputs - output);
      decode_row(input, output, length, out);
      count -= length;
      out += length;
    }
  }

  const std::byte* locate(uint64_t index) const override {
    return bytes_[0] + round_down(index - first_weight_, kAwqWordCodes) / 2;
  }

 private:
  void decode_row(uint64_t input, uint64_t output, uint64_t count, float* out) {
    const uint64_t start = round_down(output, kAwqWordCodes);
    const uint64_t width = round_up(output + count, kAwqWordCodes) - start;
    load_group(input / encoding_.group_size, start, width);
    const bool is_cut = width != count;
    simd::decode_awq(locate(input * encoding_.outputs + start), width, zero_points_.data(), scales_.data(),
                     is_cut ? whole_words_.data() : out);
    if (is_cut) std::copy_n(whole_words_.data() + (output - start), count, out);
  }

  // A tile asks for the same outputs of one input after another.
  void load_group(uint64_t group, uint64_t start, uint64_t width) {
    const uint64_t entry = (group - first_group_) * encoding_.outputs + start;
    if (entry == loaded_entry_ && width == scales_.size()) return;
    loaded_entry_ = entry;
    scales_.resize(width);
    zero_points_.resize(width);
    whole_words_.resize(width);
    widen(encoding_.scales.dtype, bytes_[1] + entry * size_of(encoding_.scales.dtype), width, scales_.data());
    simd::widen_awq(bytes_[2] + entry / 2, width, zero_points_.data());
  }

  const AwqEncoding& encoding_;
  uint64_t first_weight_;
  uint64_t first_group_;
  std::span<const std::byte* const> bytes_;  // words, scales, zero points
  uint64_t loaded_entry_ = 0;
  std::vector<float> scales_;
  std::vector<float> zero_points_;
  std::vector<float> whole_words_;
};

}  // namespace

std::vector<io::ByteRange> ranges_for(const AwqEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  const uint64_t start = round_down(span.first, kAwqWordCodes) / 2;
  const uint64_t group_weights = encoding.outputs * encoding.group_size;
  const uint64_t first = span.first / group_weights * encoding.outputs;
  const uint64_t count = divide_up(span.end, group_weights) * encoding.outputs - first;
  const uint64_t scale_size = size_of(encoding.scales.dtype);
  return {source.bytes.part(start, round_up(span.end, kAwqWordCodes) / 2 - start),
          encoding.scales.bytes.part(first * scale_size, count * scale_size),
          encoding.zero_points.part(first / 2, count / 2)};
}

std::unique_ptr<SourceDecoder> decoder_for(const AwqEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<AwqDecoder>(encoding, loaded);
}

}  // namespace togguf
