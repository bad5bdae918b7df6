#include "tensor/schemes/low_rank.h"

#include <memory>
#include <utility>

#include "tensor/merge.h"

namespace togguf {
namespace {

LineFactors as_line_factors(const View& view) {
  const uint64_t lines = view.size(0);
  const uint64_t rank = element_count(view.shape()) / lines;
  const Piece& piece = view.pieces().at(0);
  LineFactors factors = {.source = piece.source,
                         .offset = piece.offset,
                         .line_stride = piece.source_index(rank) - piece.offset,
                         .rank_stride = piece.source_index(1) - piece.offset};
  const View evenly_spaced = View::of(piece.source, {lines, rank}, {factors.line_stride, factors.rank_stride});
  if (view.pieces().size() > 1 || !piece.steps.empty() || piece.axes != evenly_spaced.pieces()[0].axes) {
    throw view.mismatch("should be stored as one plain matrix to be merged");
  }
  return factors;
}

// For each stored row, where it is in the piece. Empty if they are in order.
std::vector<uint32_t> order_of_rows(const Piece& piece, uint64_t columns) {
  std::vector<uint32_t> order(piece.axes.size() == 1 ? 0 : piece.size() / columns);
  for (uint32_t row = 0; row < order.size(); ++row) {
    order.at((piece.source_index(row * columns) - piece.offset) / columns) = row;
  }
  return order;
}

// The merge keeps the base's order of storage, so that jobs still read each byte of it once.
View piece_plus_low_rank(const View& matrix, const LowRankUpdate& update) {
  const Piece& piece = matrix.pieces().front();
  const uint64_t rows = matrix.size(0);
  const uint64_t columns = matrix.size(1);
  const bool is_transposed = piece.axes == std::vector<Axis>{{rows, 1}, {columns, rows}};
  const bool has_whole_rows = piece.axes.back().stride == 1 && piece.axes.back().size % columns == 0;
  const bool has_no_gaps = piece.source_index(piece.size() - 1) - piece.offset + 1 == piece.size();
  if (!piece.steps.empty() || !has_no_gaps || !(is_transposed || has_whole_rows)) {
    throw matrix.mismatch("is stored in an order into which no adapter can be merged");
  }

  Merge merge = {.base = piece.source,
                 .base_offset = piece.offset,
                 .rows = rows,
                 .columns = columns,
                 .rank = update.of_rows.size(1),
                 .scale = update.scale,
                 .row_factors = as_line_factors(update.of_rows),
                 .column_factors = as_line_factors(update.of_columns)};
  if (!is_transposed) merge.row_factors.order = order_of_rows(piece, columns);
  if (update.magnitudes) {
    merge.magnitudes = {.lengths = as_line_factors(*update.magnitudes),
                        .of_rows = update.magnitudes_of_rows != is_transposed,
                        .norms = update.column_norms};
    if (update.magnitudes_of_rows) merge.magnitudes->lengths.order = merge.row_factors.order;
  }
  if (is_transposed) {
    std::swap(merge.rows, merge.columns);
    std::swap(merge.row_factors, merge.column_factors);
  }

  Shape sizes;
  std::vector<uint64_t> strides;
  for (const Axis& axis : piece.axes) {
    sizes.push_back(axis.size);
    strides.push_back(axis.stride);
  }
  SourceTensor source = {.name = unmerged(*piece.source).name + " with its adapter",
                         .bytes = piece.source->bytes,
                         .encoding = MergedEncoding{std::make_shared<const Merge>(std::move(merge))}};
  return View::of(std::make_shared<const SourceTensor>(std::move(source)), sizes, strides).reshape(matrix.shape());
}

}  // namespace

LowRankUpdate LowRankUpdate::rows(uint64_t first, uint64_t count) const {
  LowRankUpdate share = *this;
  share.of_rows = of_rows.slice(0, first, count);
  if (magnitudes && magnitudes_of_rows) share.magnitudes = magnitudes->slice(0, first, count);
  if (magnitudes && !magnitudes_of_rows && column_norms.empty() && count < of_rows.size(0)) {
    throw magnitudes->mismatch("the columns that it scales are stored in parts");
  }
  return share;
}

View plus_low_rank(const View& matrix, const LowRankUpdate& update) {
  const uint64_t columns = update.of_columns.size(0);
  if (matrix.shape() != Shape{update.of_rows.size(0), columns} || element_count(matrix.shape()) == 0) {
    throw matrix.mismatch(fmt::format("its update has shape [{}, {}]", update.of_rows.size(0), columns));
  }
  std::vector<View> parts;
  uint64_t first = 0;
  for (const Piece& piece : matrix.pieces()) {
    if (piece.size() % columns != 0) throw matrix.mismatch("is joined from parts of rows, so no adapter can be merged");
    const uint64_t count = piece.size() / columns;
    parts.push_back(piece_plus_low_rank(matrix.slice(0, first, count), update.rows(first, count)));
    first += count;
  }
  return View::concat(parts);
}

}  // namespace togguf
