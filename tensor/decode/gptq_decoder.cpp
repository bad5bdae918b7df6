// GPTQ stores [inputs, outputs] and packs down the columns, so a row of the model's matrix is a column of words.

#include <algorithm>
#include <array>
#include <cstring>

#include "simd/codes.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

constexpr uint64_t kPanelWords = 16;
constexpr uint64_t kPanelBytes = kPanelWords * 4;

uint64_t word_row(const GptqEncoding& encoding, uint64_t index) {
  return index / encoding.outputs / (32 / encoding.bits);
}

// Copies `count` items of kSize bytes that lie `stride` bytes apart.
template <size_t kSize>
void gather_items(const std::byte* in, uint64_t stride, uint64_t count, std::byte* out) {
  for (uint64_t i = 0; i < count; ++i) std::memcpy(out + i * kSize, in + i * stride, kSize);
}

class GptqDecoder final : public SourceDecoder {
 public:
  GptqDecoder(const GptqEncoding& encoding, const LoadedSpan& loaded)
      : encoding_(encoding),
        per_word_(32 / encoding_.bits),
        first_word_row_(word_row(encoding_, loaded.span.first)),
        bytes_(loaded.bytes),
        panel_(encoding_.inputs / per_word_ * kPanelBytes),
        scales_(encoding_.groups()),
        zero_points_(encoding_.groups()),
        stored_scales_(encoding_.groups() * sizeof(float)),
        words_(encoding_.inputs / per_word_ * 4),
        unpacked_(encoding_.inputs) {
    if (!encoding_.input_groups) return;
    input_groups_ = checked_groups(loaded.source, bytes_[3], encoding_.inputs, encoding_.groups());
    // Without act-order, g_idx only spells out the runs, which decode faster.
    bool in_order = true;
    for (uint64_t first = 0, group = 0; first < encoding_.inputs && in_order; first += encoding_.group_size, ++group) {
      const uint64_t end = std::min(first + encoding_.group_size, encoding_.inputs);
      for (uint64_t i = first; i < end; ++i) in_order &= static_cast<uint64_t>(input_groups_[i]) == group;
    }
    if (in_order) input_groups_.clear();
  }

  // Across the packing, which only a view that transposes the model's matrix asks for.
  void decode(uint64_t first, uint64_t count, float* out) override {
    for (uint64_t i = 0; i < count; ++i) decode_strided(first + i, encoding_.outputs, 1, out + i);
  }

  bool decode_strided(uint64_t first, uint64_t stride, uint64_t count, float* out) override {
    if (stride != encoding_.outputs) return false;
    const uint64_t input = first / stride;
    const uint64_t output = first % stride;

    simd::Groups groups{scales_.data(), zero_points_.data(), encoding_.group_size, input % encoding_.group_size};
    if (input_groups_.empty()) {
      load_groups(output, input / groups.size, divide_up(groups.skipped + count, groups.size));
    } else if (count == 1) {
      load_groups(output, input_groups_[input], 1);
    } else {
      groups.indices = input_groups_.data() + input;
      load_groups(output, 0, scales_.size());
    }

    const uint64_t words = divide_up(input % per_word_ + count, per_word_);
    load_words(input / per_word_, words, output);
    const std::byte* codes = words_.data();
    if (encoding_.bits < 8) {
      simd::unpack_codes(encoding_.bits, words_.data(), words * 4, unpacked_.data());
      codes = unpacked_.data();
    }
    simd::scale_codes(simd::Code::uint8, codes + input % per_word_, count, groups, out);
    return true;
  }

  const std::byte* locate(uint64_t index) const override {
    const uint64_t outputs = encoding_.outputs;
    return bytes_[0] + ((word_row(encoding_, index) - first_word_row_) * outputs + index % outputs) * 4;
  }

 private:
  // Neighbouring columns are usually asked for next, so a whole cache line of each row of words is kept.
  void load_words(uint64_t first_row, uint64_t rows, uint64_t output) {
    const std::array<uint64_t, 3> place = {first_row, rows, round_down(output, kPanelWords)};
    if (place != panel_place_) {
      panel_place_ = place;
      const std::byte* corner = locate(first_row * per_word_ * encoding_.outputs + place[2]);
      const uint64_t row_bytes = encoding_.outputs * 4;
      const uint64_t width = encoding_.outputs - place[2];
      if (width >= kPanelWords) {
        gather_items<kPanelBytes>(corner, row_bytes, rows, panel_.data());
      } else {
        for (uint64_t i = 0; i < rows; ++i) std::memcpy(&panel_[i * kPanelBytes], corner + i * row_bytes, width * 4);
      }
    }
    gather_items<4>(&panel_[output % kPanelWords * 4], kPanelBytes, rows, words_.data());
  }

  void load_groups(uint64_t output, uint64_t first, uint64_t count) {
    const uint64_t size = size_of(encoding_.scales.dtype);
    const auto gather = size == 4 ? gather_items<4> : size == 2 ? gather_items<2> : gather_items<1>;
    gather(bytes_[1] + (first * encoding_.outputs + output) * size, encoding_.outputs * size, count,
           stored_scales_.data());
    widen(encoding_.scales.dtype, stored_scales_.data(), count, scales_.data());

    const uint64_t row_bytes = divide_up(encoding_.outputs, per_word_) * 4;
    const std::byte* words = bytes_[2] + first * row_bytes + output / per_word_ * 4;
    const uint64_t shift = output % per_word_ * encoding_.bits;
    const uint32_t mask = (1U << encoding_.bits) - 1;
    // The bias was taken off whole words, so a zero point of 0 borrowed from its neighbour.
    const uint32_t bias = encoding_.zero_point_bias * (UINT32_MAX / mask);
    for (uint64_t i = 0; i < count; ++i) {
      uint32_t word = 0;
      std::memcpy(&word, words + i * row_bytes, sizeof word);
      zero_points_[i] = static_cast<float>((word + bias) >> shift & mask);
    }
  }

  const GptqEncoding& encoding_;
  uint64_t per_word_;
  uint64_t first_word_row_;
  std::span<const std::byte* const> bytes_;  // words, scales, zero points, then input groups if there are any
  std::vector<int32_t> input_groups_;
  std::vector<std::byte> panel_;
  std::array<uint64_t, 3> panel_place_ = {};  // its first row of words, its rows and its first column

  // Of the column in hand.
  std::vector<float> scales_;
  std::vector<float> zero_points_;
  std::vector<std::byte> stored_scales_;
  std::vector<std::byte> words_;
  std::vector<std::byte> unpacked_;
};

}  // namespace

std::vector<io::ByteRange> ranges_for(const GptqEncoding& encoding, const SourceTensor& source, SourceSpan span) {
  const uint64_t first = word_row(encoding, span.first);
  const uint64_t count = word_row(encoding, span.end - 1) + 1 - first;
  const uint64_t row_bytes = encoding.outputs * 4;
  std::vector<io::ByteRange> ranges = {source.bytes.part(first * row_bytes, count * row_bytes), encoding.scales.bytes,
                                       encoding.zero_points};
  if (encoding.input_groups) ranges.push_back(*encoding.input_groups);
  return ranges;
}

std::unique_ptr<SourceDecoder> decoder_for(const GptqEncoding& encoding, const LoadedSpan& loaded) {
  return std::make_unique<GptqDecoder>(encoding, loaded);
}

}  // namespace togguf
