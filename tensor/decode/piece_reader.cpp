#include "tensor/decode/piece_reader.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "simd/low_rank.h"
#include "simd/transpose.h"
#include "tensor/decode/merge_reader.h"
#include "tensor/decode/run_bundle.h"
#include "tensor/decode/source_decoder.h"
#include "tensor/source_tensor.h"

namespace togguf {
namespace {

constexpr uint64_t kCachedStripWeights = 32 << 10;
constexpr uint64_t kTransposedStripWeights = 512 << 10;

// Calls visit(index in the source, weights before it, length) for each run along the piece's last axis.
template <typename Visit>
void for_each_run(const Piece& piece, uint64_t first, uint64_t count, const Visit& visit) {
  const uint64_t size = piece.axes.back().size;
  for (uint64_t done = 0; done < count;) {
    const uint64_t length = std::min(count - done, size - (first + done) % size);
    visit(piece.source_index(first + done), done, length);
    done += length;
  }
}

void apply_step(const ScalarStep& step, std::span<float> values) {
  using enum ScalarStep::Kind;
  const float operand = step.operand;
  if (step.kind == add) {
    for (float& value : values) value += operand;
  } else if (step.kind == multiply) {
    for (float& value : values) value *= operand;
  } else if (step.kind == at_least) {
    for (float& value : values) value = std::max(value, operand);
  } else if (step.kind == power) {
    for (float& value : values) value = static_cast<float>(std::pow(double{value}, double{operand}));
  } else {
    // In double, so that the last bit does not depend on which expf the C library picks for this CPU.
    for (float& value : values) value = static_cast<float>(std::exp(static_cast<double>(value)));
  }
}

}  // namespace

bool moves_unchanged(const Piece& piece, TensorType type) {
  if (!piece.steps.empty() || native_type(*piece.source) != type) return false;
  const uint64_t block = layout_of(type).block_weights;
  const Axis& run = piece.axes.back();
  const auto keeps_blocks = [&](const Axis& axis) { return axis.stride % block == 0; };
  return (run.stride == 1 || run.size == 1) && run.size % block == 0 && piece.offset % block == 0 &&
         std::all_of(piece.axes.begin(), piece.axes.end() - 1, keeps_blocks);
}

PieceReader::PieceReader(const Piece& piece, SourceSpan span, std::span<const std::byte* const> bytes)
    : piece_(piece), span_(span), bytes_(bytes.begin(), bytes.end()) {
  if (const auto* merged = std::get_if<MergedEncoding>(&piece.source->encoding)) {
    merge_ = std::make_shared<const MergeReader>(*merged->merge, span, bytes);
  }
}

uint64_t PieceReader::strip_size(uint64_t row_length) const {
  uint64_t rows = kCachedStripWeights / row_length;
  if (merge_) {
    // A strip passes over a whole factor, which is often larger than the cache.
    const uint64_t fitting = round_down(kTransposedStripWeights / row_length, simd::kProductLines);
    rows = std::max(round_down(rows, simd::kProductLines), std::min(4 * simd::kProductLines, fitting));
  }
  if (piece_.axes.back().stride > 1) {
    // The more neighbouring runs a strip holds, the more of each fetched cache line and page is used.
    rows = std::max(rows, std::min(simd::kTileColumns, std::bit_floor(kTransposedStripWeights / row_length)));
  }
  return std::max<uint64_t>(rows, 1) * row_length;
}

void PieceReader::read(uint64_t first, uint64_t count, float* out) const {
  merge_ ? merge_->read(piece_, first, count, out) : decode(first, count, out);
  for (const ScalarStep& step : piece_.steps) apply_step(step, {out, count});
}

void PieceReader::decode(uint64_t first, uint64_t count, float* out) const {
  const std::unique_ptr<SourceDecoder> decoder = SourceDecoder::create(*piece_.source, span_, bytes_);
  const uint64_t stride = piece_.axes.back().stride;
  if (stride <= 1) {
    for_each_run(piece_, first, count, [&](uint64_t start, uint64_t done, uint64_t length) {
      decoder->decode(start, stride == 1 ? length : 1, out + done);
      if (stride == 0) std::fill_n(out + done + 1, length - 1, out[done]);
    });
  } else {
    RunBundle bundle(*decoder, stride, false);
    for_each_run(piece_, first, count, [&](uint64_t start, uint64_t done, uint64_t length) {
      if (!decoder->decode_strided(start, stride, length, out + done)) bundle.add(start, length, out + done);
    });
    bundle.flush();
  }
}

bool PieceReader::gives_bf16() const {
  return native_type(*piece_.source) == TensorType::BF16 && piece_.steps.empty() && piece_.axes.back().stride > 0;
}

const std::byte* PieceReader::read_bf16(uint64_t first, uint64_t count, std::byte* spare) const {
  const std::unique_ptr<SourceDecoder> decoder = SourceDecoder::create(*piece_.source, span_, bytes_);
  const Axis& run = piece_.axes.back();
  if (run.stride > 1) {
    RunBundle bundle(*decoder, run.stride, true);
    for_each_run(piece_, first, count,
                 [&](uint64_t start, uint64_t done, uint64_t length) { bundle.add(start, length, spare + 2 * done); });
    bundle.flush();
  } else if (first % run.size + count <= run.size) {
    return decoder->locate(piece_.source_index(first));
  } else {
    move(first, count, spare);
  }
  return spare;
}

uint64_t PieceReader::move(uint64_t first, uint64_t count, std::byte* out) const {
  const std::unique_ptr<SourceDecoder> decoder = SourceDecoder::create(*piece_.source, span_, bytes_);
  const TensorType type = native_type(*piece_.source).value();
  uint64_t rounded = 0;
  for_each_run(piece_, first, count, [&](uint64_t start, uint64_t done, uint64_t length) {
    rounded += decoder->move(start, length, out + byte_size(type, done));
  });
  return rounded;
}

}  // namespace togguf
