// AWQ stores [inputs, outputs] and packs along the rows, so a row of the model's matrix is one nibble of a column of
// words.

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "simd/packed.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

constexpr uint64_t kAwqWordCodes = 8;
// A strip's worth of outputs. RoPE's interleaving alternates between two places, so a few panels are kept.
constexpr uint64_t kAwqPanelWords = 8;
constexpr size_t kAwqPanelsKept = 4;

uint32_t awq_shift(uint64_t output) { return output % 2 * 16 + output % kAwqWordCodes / 2 * 4; }

uint32_t awq_word(const std::byte* bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

class AwqDecoder final : public SourceDecoder {
 public:
  AwqDecoder(const AwqEncoding& encoding, const LoadedSpan& loaded)
      : encoding_(encoding),
        first_word_(loaded.span.first / kAwqWordCodes),
        end_word_(divide_up(loaded.span.end, kAwqWordCodes)),
        first_group_(loaded.span.first / encoding.outputs / encoding.group_size),
        bytes_(loaded.bytes) {}

  // Along the packing, which only a view that transposes the model's matrix asks for.
  void decode(uint64_t first, uint64_t count, float* out) override {
    for (uint64_t index = first; index < first + count; ++index) {
      const uint32_t word = awq_word(locate(index));
      decode_words(&word, index / encoding_.outputs, index % encoding_.outputs, 1, out++);
    }
  }

  bool decode_strided(uint64_t first, uint64_t stride, uint64_t count, float* out) override {
    if (stride != encoding_.outputs) return false;
    const uint64_t input = first / stride;
    const uint64_t output = first % stride;
    decode_words(column_of_words(input, output / kAwqWordCodes, count), input, output, count, out);
    return true;
  }

  const std::byte* locate(uint64_t index) const override {
    return bytes_[0] + (index / kAwqWordCodes - first_word_) * 4;
  }

 private:
  // `words` hold the output's codes for `count` inputs from `input` on.
  void decode_words(const uint32_t* words, uint64_t input, uint64_t output, uint64_t count, float* out) {
    const uint64_t skipped = input % encoding_.group_size;
    const uint64_t first_entry = (input / encoding_.group_size - first_group_) * encoding_.outputs + output;
    const uint64_t size = size_of(encoding_.scales.dtype);
    scales_.resize(divide_up(skipped + count, encoding_.group_size));
    stored_scales_.resize(scales_.size() * size);
    for (uint64_t group = 0; group < scales_.size(); ++group) {
      std::memcpy(&stored_scales_[group * size], bytes_[1] + (first_entry + group * encoding_.outputs) * size, size);
    }
    widen(encoding_.scales.dtype, stored_scales_.data(), scales_.size(), scales_.data());

    const uint32_t shift = awq_shift(output);
    for (uint64_t group = 0, done = 0; done < count; ++group) {
      const uint64_t end = std::min(count, (group + 1) * encoding_.group_size - skipped);
      const uint32_t zeros = awq_word(bytes_[2] + (first_entry + group * encoding_.outputs) / kAwqWordCodes * 4);
      simd::decode_nibble_of_words(words + done, end - done, shift, static_cast<float>(zeros >> shift & 15),
                                   scales_[group], out + done);
      done = end;
    }
  }

  // The words of a column lie a row apart, so those of neighbouring columns are gathered in the same pass.
  const uint32_t* column_of_words(uint64_t input, uint64_t column, uint64_t count) {
    const uint64_t first_column = round_down(column, kAwqPanelWords);
    const std::array<uint64_t, 3> place = {input, first_column, count};
    if (!panels_.contains(place) && panels_.size() == kAwqPanelsKept) panels_.clear();
    // Columns that start a multiple of 4 KiB apart would compete for one set of the cache.
    const uint64_t pitch = count + 16;
    std::vector<uint32_t>& panel = panels_[place];
    if (panel.empty()) {
      panel.resize(kAwqPanelWords * pitch);
      const uint64_t row_words = encoding_.outputs / kAwqWordCodes;
      const uint64_t end_column = std::min(first_column + kAwqPanelWords, row_words);
      for (uint64_t i = 0; i < count; ++i) {
        // The span may start or end within the panel's first or last row.
        const uint64_t row = (input + i) * row_words;
        const uint64_t end = std::min(row + end_column, end_word_);
        for (uint64_t word = std::max(row + first_column, first_word_); word < end; ++word) {
          panel[(word - row - first_column) * pitch + i] = awq_word(bytes_[0] + (word - first_word_) * 4);
        }
        constexpr uint64_t kRowsAhead = 16;
        if (i + kRowsAhead + 1 < count)
          __builtin_prefetch(locate((row + kRowsAhead * row_words + first_column) * kAwqWordCodes));
      }
    }
    return &panel[(column - first_column) * pitch];
  }

  const AwqEncoding& encoding_;
  uint64_t first_word_;
  uint64_t end_word_;
  uint64_t first_group_;
  std::span<const std::byte* const> bytes_;                          // words, scales, zero points
  std::map<std::array<uint64_t, 3>, std::vector<uint32_t>> panels_;  // by first input, first column and inputs
  std::vector<std::byte> stored_scales_;
  std::vector<float> scales_;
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
