#include "tensor/decode/merge_reader.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <memory>
#include <stdexcept>

#include "simd/low_rank.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {
namespace {

using LoadedFactors = MergeReader::LoadedFactors;

// A norm needs its whole line.
SourceSpan needed_span(const Merge& merge, SourceSpan span) {
  if (!merge.magnitudes || !merge.magnitudes->norms.empty()) return span;
  if (!merge.magnitudes->of_rows) return {0, merge.rows * merge.columns};
  return {round_down(span.first, merge.columns), round_up(span.end, merge.columns)};
}

SourceSpan span_in_base(const Merge& merge, SourceSpan span) {
  return {merge.base_offset + span.first, merge.base_offset + span.end};
}

// The numbers of the rows, or of the columns, that a span touches.
SourceSpan lines_in(const Merge& merge, SourceSpan span, bool rows) {
  return rows ? SourceSpan{span.first / merge.columns, divide_up(span.end, merge.columns)}
              : SourceSpan{0, merge.columns};
}

// An embedding's factor has a long row for each number of a token, of which a job needs little.
LoadedFactors factors_of_lines(const LineFactors& factors, uint64_t rank, SourceSpan lines) {
  constexpr uint64_t kLeastSkipped = 16 << 10;
  if (!factors.order.empty()) lines = {0, factors.order.size()};
  const uint64_t first = factors.offset + lines.first * factors.line_stride;
  const uint64_t extent = (lines.end - lines.first - 1) * factors.line_stride + 1;
  LoadedFactors loaded = {.factors = &factors};
  if (const auto* plain = std::get_if<PlainEncoding>(&factors.source->encoding);
      plain && factors.is_interleaved(rank)) {
    // The same span for every expert, so that those of one job share its digest.
    const uint64_t start = round_down(first, factors.rank_stride);
    const uint64_t end = start + (lines.end - lines.first) * factors.line_stride;
    loaded.spans.push_back({start, std::min(end, factors.source->bytes.size / size_of(plain->dtype))});
    return loaded;
  }
  if (factors.rank_stride < extent + kLeastSkipped) {
    loaded.spans.push_back({first, first + (rank - 1) * factors.rank_stride + extent});
    return loaded;
  }
  for (uint64_t k = 0; k < rank; ++k) {
    loaded.spans.push_back({first + k * factors.rank_stride, first + k * factors.rank_stride + extent});
  }
  return loaded;
}

// Those of rows, those of columns and the magnitudes, in the order in which their bytes follow the base's.
std::array<LoadedFactors, 3> factors_in(const Merge& merge, SourceSpan span) {
  const std::optional<Magnitudes>& magnitudes = merge.magnitudes;
  return {factors_of_lines(merge.row_factors, merge.rank, lines_in(merge, span, true)),
          factors_of_lines(merge.column_factors, merge.rank, lines_in(merge, span, false)),
          magnitudes ? factors_of_lines(magnitudes->lengths, 1, lines_in(merge, span, magnitudes->of_rows))
                     : LoadedFactors()};
}

// A row of zeros, such as a head's padding, stays one.
float stretch(float length, float norm) { return norm == 0 ? 0 : length / norm; }

// Serves one thread.
class FactorDecoder {
 public:
  explicit FactorDecoder(const LoadedFactors& loaded) : factors_(*loaded.factors) {
    for (size_t i = 0; i < loaded.spans.size(); ++i) {
      decoders_.push_back(SourceDecoder::create(*factors_.source, loaded.spans[i], loaded.bytes[i]));
    }
  }

  // The first `rank` numbers of one line.
  void read_line(uint64_t line, uint64_t rank, float* out) {
    if (decoders_.size() == 1) return gather(*decoders_[0], index_of(line, 0), factors_.rank_stride, rank, out);
    for (uint64_t k = 0; k < rank; ++k) decoders_[k]->decode(index_of(line, k), 1, out + k);
  }

  // Number `k` of `count` lines that are `step` apart.
  void read_across(uint64_t k, uint64_t line, uint64_t step, uint64_t count, float* out) {
    SourceDecoder& decoder = *decoders_[decoders_.size() == 1 ? 0 : k];
    if (factors_.order.empty()) return gather(decoder, index_of(line, k), step * factors_.line_stride, count, out);
    for (uint64_t i = 0; i < count; ++i) decoder.decode(index_of(line + i * step, k), 1, out + i);
  }

 private:
  uint64_t index_of(uint64_t line, uint64_t k) const {
    if (!factors_.order.empty()) line = factors_.order[line];
    return factors_.offset + line * factors_.line_stride + k * factors_.rank_stride;
  }

  template <size_t kSize>
  void pack(const std::byte* in, uint64_t stride, uint64_t count) {
    packed_.resize(count * kSize);
    for (uint64_t i = 0; i < count; ++i) std::memcpy(&packed_[i * kSize], in + i * stride * kSize, kSize);
  }

  void gather(SourceDecoder& decoder, uint64_t first, uint64_t stride, uint64_t count, float* out) {
    if (stride == 1) return decoder.decode(first, count, out);
    const auto* plain = std::get_if<PlainEncoding>(&factors_.source->encoding);
    const uint32_t size = plain == nullptr ? 0 : size_of(plain->dtype);
    if (size == 2 || size == 4) {
      size == 2 ? pack<2>(decoder.locate(first), stride, count) : pack<4>(decoder.locate(first), stride, count);
      return widen(plain->dtype, packed_.data(), count, out);
    }
    for (uint64_t i = 0; i < count; ++i) decoder.decode(first + i * stride, 1, out + i);
  }

  const LineFactors& factors_;
  std::vector<std::unique_ptr<SourceDecoder>> decoders_;
  std::vector<std::byte> packed_;
};

}  // namespace

MergeReader::MergeReader(const Merge& merge, SourceSpan span, std::span<const std::byte* const> bytes)
    : merge_(merge), span_(needed_span(merge, span)), bytes_(bytes.begin(), bytes.end()) {
  std::span<const std::byte* const> rest = bytes_;
  const auto take_bytes = [&rest](const SourceTensor& source, SourceSpan part) {
    const std::span<const std::byte* const> taken = rest.first(source_ranges(source, part).size());
    rest = rest.subspan(taken.size());
    return taken;
  };
  base_bytes_ = take_bytes(*merge.base, span_in_base(merge, span_));
  std::array<LoadedFactors, 3> all = factors_in(merge, span_);
  for (LoadedFactors& loaded : all) {
    for (const SourceSpan part : loaded.spans) loaded.bytes.push_back(take_bytes(*loaded.factors->source, part));
  }
  of_rows_ = std::move(all[0]);
  of_columns_ = std::move(all[1]);
  lengths_ = std::move(all[2]);
  if (const auto* inner = std::get_if<MergedEncoding>(&merge.base->encoding)) {
    earlier_ = std::make_unique<const MergeReader>(*inner->merge, span_in_base(merge, span_), base_bytes_);
  }
}

void MergeReader::read(const Piece& piece, uint64_t first, uint64_t count, float* out) const {
  const Segments segments = read_sum(piece, first, count, out);
  if (!merge_.magnitudes) return;
  for (const auto& [places, lines] : segments) apply_magnitudes(places, lines);
}

MergeReader::Segments MergeReader::segments_of(const Piece& piece, uint64_t first, uint64_t count, float* out) const {
  const auto [size, stride] = piece.axes.back();
  const uint64_t columns = merge_.columns;
  const bool along_row = stride == 0 || stride % columns != 0;
  Segments segments;
  for (uint64_t done = 0; done < count;) {
    const uint64_t index = piece.source_index(first + done);
    const uint64_t row = index / columns;
    const uint64_t column = index % columns;
    uint64_t length = std::min(count - done, size - (first + done) % size);
    if (along_row && stride > 0) length = std::min(length, divide_up(columns - column, stride));
    Lines& lines = segments[{.along_row = along_row,
                             .first = along_row ? column : row,
                             .step = along_row ? stride : stride / columns,
                             .count = length}];
    lines.indices.push_back(along_row ? row : column);
    lines.weights.push_back(out + done);
    done += length;
  }
  return segments;
}

MergeReader::Segments MergeReader::read_sum(const Piece& piece, uint64_t first, uint64_t count, float* out) const {
  const Piece of_base = {.source = merge_.base, .offset = merge_.base_offset + piece.offset, .axes = piece.axes};
  const SourceSpan base_span = span_in_base(merge_, span_);
  // BF16 is widened by the product itself.
  std::unique_ptr<SourceDecoder> bf16;
  if (earlier_) {
    earlier_->read(of_base, first, count, out);
  } else if (native_type(*merge_.base) == TensorType::BF16 && piece.axes.back().stride == 1 && merge_.columns > 1) {
    bf16 = SourceDecoder::create(*merge_.base, base_span, base_bytes_);
  } else {
    PieceReader(of_base, base_span, base_bytes_).read(first, count, out);
  }

  const uint64_t rank = merge_.rank;
  Segments segments = segments_of(piece, first, count, out);
  std::vector<float> line_factors;
  std::vector<const std::byte*> stored;
  for (const auto& [places, lines] : segments) {
    FactorDecoder decoder(places.along_row ? of_rows_ : of_columns_);
    line_factors.resize(lines.indices.size() * rank);
    stored.clear();
    for (size_t i = 0; i < lines.indices.size(); ++i) {
      decoder.read_line(lines.indices[i], rank, &line_factors[i * rank]);
      if (bf16) stored.push_back(bf16->locate(merge_.base_offset + lines.indices[i] * merge_.columns + places.first));
    }
    const simd::LowRankProduct product = {.line_factors = line_factors.data(),
                                          .panels = panels_for(places),
                                          .rank = rank,
                                          .columns = places.count,
                                          .scale = merge_.scale};
    bf16 ? simd::add_low_rank_to_bf16(product, stored, lines.weights) : simd::add_low_rank(product, lines.weights);
  }
  return segments;
}

const float* MergeReader::panels_for(const Places& places) const {
  constexpr uint64_t kWidth = simd::kPanelColumns;
  const std::scoped_lock lock(panels_mutex_);
  std::vector<CacheLine>& storage = panels_[places];
  const bool is_packed = !storage.empty();
  storage.resize(round_up(places.count, kWidth) * merge_.rank * sizeof(float) / sizeof(CacheLine));
  auto* panels = reinterpret_cast<float*>(storage.data());
  if (is_packed) return panels;
  FactorDecoder decoder(places.along_row ? of_columns_ : of_rows_);
  for (uint64_t done = 0; done < places.count; done += kWidth) {
    for (uint64_t k = 0; k < merge_.rank; ++k) {
      decoder.read_across(k, places.first + done * places.step, places.step, std::min(kWidth, places.count - done),
                          panels + done * merge_.rank + k * kWidth);
    }
  }
  return panels;
}

void MergeReader::apply_magnitudes(const Places& places, const Lines& lines) const {
  const Magnitudes& magnitudes = merge_.magnitudes.value();
  const bool along_line = places.along_row == magnitudes.of_rows;
  const uint64_t line_length = magnitudes.of_rows ? merge_.columns : merge_.rows;
  if (along_line && places.step == 1 && places.count == line_length && magnitudes.norms.empty()) {
    FactorDecoder decoder(lengths_);
    for (size_t i = 0; i < lines.indices.size(); ++i) {
      float length = 0;
      decoder.read_line(lines.indices[i], 1, &length);
      const std::span line(lines.weights[i], places.count);
      simd::scale_all(line, stretch(length, simd::euclidean_norm(line)));
    }
    return;
  }
  const std::vector<float>& scales = line_scales();
  const uint64_t first_line = lines_in(merge_, span_, magnitudes.of_rows).first;
  for (size_t i = 0; i < lines.indices.size(); ++i) {
    float* weights = lines.weights[i];
    if (along_line) {
      simd::scale_all({weights, places.count}, scales[lines.indices[i] - first_line]);
    } else {
      for (uint64_t j = 0; j < places.count; ++j) weights[j] *= scales[places.first + j * places.step - first_line];
    }
  }
}

const std::vector<float>& MergeReader::line_scales() const {
  constexpr uint64_t kLinesAtOnce = 4 * simd::kProductLines;
  const std::scoped_lock lock(scales_mutex_);
  if (!line_scales_.empty()) return line_scales_;
  const Magnitudes& magnitudes = merge_.magnitudes.value();
  const SourceSpan lines = lines_in(merge_, span_, magnitudes.of_rows);
  std::vector<float> scales(lines.end - lines.first);
  FactorDecoder(lengths_).read_across(0, lines.first, 1, scales.size(), scales.data());
  if (!magnitudes.norms.empty()) {
    for (size_t i = 0; i < scales.size(); ++i) scales[i] = stretch(scales[i], magnitudes.norms[lines.first + i]);
    return line_scales_ = std::move(scales);
  }
  const Axis down = {merge_.rows, merge_.columns};
  const Axis along = {merge_.columns, 1};
  const Piece all = {.axes = magnitudes.of_rows ? std::vector{down, along} : std::vector{along, down}};
  const uint64_t length = all.axes.back().size;
  std::vector<float> weights(kLinesAtOnce * length);
  for (uint64_t done = 0; done < scales.size(); done += kLinesAtOnce) {
    const uint64_t count = std::min(kLinesAtOnce, scales.size() - done);
    read_sum(all, (lines.first + done) * length, count * length, weights.data());
    for (uint64_t i = 0; i < count; ++i) {
      scales[done + i] = stretch(scales[done + i], simd::euclidean_norm({&weights[i * length], length}));
    }
  }
  return line_scales_ = std::move(scales);
}

std::vector<io::ByteRange> ranges_for(const MergedEncoding& encoding, const SourceTensor& /*source*/, SourceSpan span) {
  const Merge& merge = *encoding.merge;
  span = needed_span(merge, span);
  std::vector<io::ByteRange> ranges = source_ranges(*merge.base, span_in_base(merge, span));
  for (const LoadedFactors& loaded : factors_in(merge, span)) {
    for (const SourceSpan part : loaded.spans) {
      std::ranges::move(source_ranges(*loaded.factors->source, part), std::back_inserter(ranges));
    }
  }
  return ranges;
}

std::unique_ptr<SourceDecoder> decoder_for(const MergedEncoding& /*encoding*/, const LoadedSpan& /*loaded*/) {
  throw std::logic_error("a merge is read by a MergeReader");
}

}  // namespace togguf
