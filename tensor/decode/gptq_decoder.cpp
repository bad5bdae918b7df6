// GPTQ stores [inputs, outputs] and packs down the columns, so a row of the model's matrix is a column of words.

#include <algorithm>
#include <array>
#include <cstring>

#include "simd/codes.h"
#include "simd/packed.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

constexpr uint64_t kPanelWords = 16;
constexpr uint64_t kPanelBytes = kPanelWords * 4;

// The fewest codes that fill whole words. Those of 3 bits run on from one word into the next.
uint64_t pack_codes(const GptqEncoding& encoding) { return encoding.bits == 3 ? 32 : 32 / encoding.bits; }

// Where the pack of that input starts.
uint64_t word_row(const GptqEncoding& encoding, uint64_t input) {
  return round_down(input, pack_codes(encoding)) * encoding.bits / 32;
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
        per_pack_(pack_codes(encoding_)),
        first_word_row_(word_row(encoding_, loaded.span.first / encoding_.outputs)),
        bytes_(loaded.bytes),
        panel_(word_row(encoding_, encoding_.inputs) * kPanelBytes),
        scales_(encoding_.groups()),
        zero_points_(encoding_.groups()),
        stored_scales_(encoding_.groups() * sizeof(float)),
        words_(word_row(encoding_, encoding_.inputs) * 4 + simd::kPackedSlack),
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

    const uint64_t whole = round_up(input % per_pack_ + count, per_pack_);
    const uint64_t words = whole * encoding_.bits / 32;
    load_words(word_row(encoding_, input), words, output);
    if (encoding_.bits == 3) {
      simd::unpack_stream(3, words_.data(), whole, unpacked_.data());
    } else if (encoding_.bits < 8) {
      simd::unpack_codes(encoding_.bits, words_.data(), words * 4, unpacked_.data());
    }
    const std::byte* codes = encoding_.bits < 8 ? unpacked_.data() : words_.data();
    simd::scale_codes(simd::Code::uint8, codes + input % per_pack_, count, groups, out);
    return true;
  }

  const std::byte* locate(uint64_t index) const override {
    return word_at(word_row(encoding_, index / encoding_.outputs), index % encoding_.outputs);
  }

 private:
  const std::byte* word_at(uint64_t row, uint64_t output) const {
    return bytes_[0] + ((row - first_word_row_) * encoding_.outputs + output) * 4;
  }

  // Neighbouring columns are usually asked for next, so a whole cache line of each row of words is kept.
  void load_words(uint64_t first_row, uint64_t rows, uint64_t output) {
    const std::array<uint64_t, 3> place = {first_row, rows, round_down(output, kPanelWords)};
    if (place != panel_place_) {
      panel_place_ = place;
      const std::byte* corner = word_at(first_row, place[2]);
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

    const uint64_t row_bytes = divide_up(encoding_.outputs * encoding_.bits, 32) * 4;
    const uint64_t bit = output * encoding_.bits;
    const std::byte* words = bytes_[2] + first * row_bytes + bit / 32 * 4;
    const uint64_t shift = bit % 32;
    const uint32_t mask = (1U << encoding_.bits) - 1;
    if (encoding_.bits == 3) {
      for (uint64_t i = 0; i < count; ++i) {
        uint64_t pair = 0;
        std::memcpy(&pair, words + i * row_bytes, shift + 3 > 32 ? 8 : 4);
        zero_points_[i] = static_cast<float>(((pair >> shift) + encoding_.zero_point_bias) & mask);
      }
      return;
    }
    // The bias was taken off whole words, so a zero point of 0 borrowed from its neighbour.
    const uint32_t bias = encoding_.zero_point_bias * (UINT32_MAX / mask);
    for (uint64_t i = 0; i < count; ++i) {
      uint32_t word = 0;
      std::memcpy(&word, words + i * row_bytes, sizeof word);
      zero_points_[i] = static_cast<float>((word + bias) >> shift & mask);
    }
  }

  const GptqEncoding& encoding_;
  uint64_t per_pack_;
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
  const uint64_t first = word_row(encoding, span.first / encoding.outputs);
  const uint64_t count = word_row(encoding, (span.end - 1) / encoding.outputs + pack_codes(encoding)) - first;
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
