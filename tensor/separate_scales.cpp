#include "tensor/separate_scales.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "tensor/decode/piece_reader.h"
#include "tensor/source_tensor.h"

namespace togguf {
namespace {

// A source as codes, and scales of which each serves `run` consecutive weights.
struct SeparatedSource {
  std::shared_ptr<const SourceTensor> codes;
  MatrixScales scales;
  uint64_t run;
  bool quantizes_input;
};

std::optional<SeparatedSource> separate_source(const SourceTensor& source) {
  const auto* encoding = std::get_if<ScaledEncoding>(&source.encoding);
  if (encoding == nullptr) return std::nullopt;
  const BlockGrid& grid = encoding->grid;
  const auto separated = [&](Encoding codes, const MatrixScales& scales) {
    return SeparatedSource{
        .codes = std::make_shared<const SourceTensor>(SourceTensor{source.name, source.bytes, std::move(codes)}),
        .scales = scales,
        .run = scales.count() > 1 ? grid.rows * grid.columns : UINT64_MAX,
        .quantizes_input = encoding->quantizes_input};
  };
  if (encoding->global_scales) {
    ScaledEncoding codes = *encoding;
    codes.global_scales.reset();
    return separated(std::move(codes), *encoding->global_scales);
  }
  const bool has_one_block = grid.block_rows >= grid.rows && grid.block_columns >= grid.columns;
  if (encoding->code != ScaledEncoding::Code::e4m3 || !has_one_block) return std::nullopt;
  return separated(PlainEncoding{io::Dtype::F8_E4M3}, {.table = encoding->scales});
}

// The piece as a vector, taken from the same places of another source.
View same_places(const Piece& piece, std::shared_ptr<const SourceTensor> source) {
  Shape shape = {2};  // the second entry starts at the offset
  std::vector<uint64_t> strides = {piece.offset};
  for (const Axis& axis : piece.axes) {
    shape.push_back(axis.size);
    strides.push_back(axis.stride);
  }
  return View::of(std::move(source), std::move(shape), strides).select(0, 1).reshape({piece.size()});
}

// Which scale the weights have, if they all have the same.
std::optional<uint64_t> common_scale(const View& weights, uint64_t run) {
  const uint64_t entry = weights.pieces().front().offset / run;
  const bool is_common = std::ranges::all_of(weights.pieces(), [&](const Piece& piece) {
    return piece.offset / run == entry && piece.source_index(piece.size() - 1) / run == entry;
  });
  return is_common ? std::optional(entry) : std::nullopt;
}

View scale_vector(const std::string& weights, const MatrixScales& scales) {
  SourceTensor source{"the scale of " + weights, scales.table.bytes, PlainEncoding{scales.table.dtype}};
  View stored = View::of(std::make_shared<const SourceTensor>(std::move(source)), {scales.count()});
  if (scales.factor != 1) stored = stored.times(scales.factor);
  return scales.divides ? stored.power(-1) : stored;
}

}  // namespace

std::optional<TensorType> released_type(const SourceTensor& source) {
  const auto* encoding = std::get_if<ScaledEncoding>(&source.encoding);
  if (encoding == nullptr) return std::nullopt;
  if (encoding->code == ScaledEncoding::Code::e4m3) return TensorType::F8_E4M3;
  if (encoding->code != ScaledEncoding::Code::e2m1) return std::nullopt;
  if (encoding->global_scales) return TensorType::NVFP4;
  // MLX's NVFP4 has no second scale, so it is simply of that type.
  return encoding->scales.dtype == io::Dtype::F8_E8M0 ? std::optional(TensorType::MXFP4) : std::nullopt;
}

std::optional<SeparateScales> separate_scales(const View& view) {
  const std::optional<TensorType> type = view.pieces().empty() ? std::nullopt : released_type(*view.pieces()[0].source);
  if (!type || row_length(view.shape()) % layout_of(*type).block_weights != 0) return std::nullopt;
  const uint64_t matrix = row_length(view.shape()) * matrix_rows(view.shape());

  std::vector<View> codes;
  std::vector<View> scales;
  std::pair<const SourceTensor*, uint64_t> last_scale;
  bool quantizes_input = true;
  uint64_t position = 0;
  for (const Piece& piece : view.pieces()) {
    const std::optional<SeparatedSource> source = separate_source(*piece.source);
    if (!source || !piece.steps.empty() || native_type(*source->codes) != type) return std::nullopt;
    const View& weights = codes.emplace_back(same_places(piece, source->codes));
    // FP8 has no blocks, so it survives any order.
    if (type == TensorType::NVFP4 && !moves_unchanged(weights.pieces().front(), *type)) return std::nullopt;
    quantizes_input = quantizes_input && source->quantizes_input;

    const View table = scale_vector(piece.source->name, source->scales);
    for (uint64_t done = 0, count = 0; done < piece.size(); done += count, position += count) {
      count = std::min(piece.size() - done, matrix - position % matrix);
      const std::optional<uint64_t> entry = common_scale(weights.slice(0, done, count), source->run);
      if (!entry) return std::nullopt;
      const std::pair scale(piece.source.get(), *entry);
      if (position % matrix == 0) {
        scales.push_back(table.slice(0, *entry, 1));
      } else if (scale != last_scale) {
        return std::nullopt;
      }
      last_scale = scale;
    }
  }
  return SeparateScales{.type = *type,
                        .codes = View::concat(codes).reshape(view.shape()),
                        .scales = View::concat(scales),
                        .quantizes_input = quantizes_input};
}

}  // namespace togguf
