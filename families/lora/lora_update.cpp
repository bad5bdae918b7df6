#include "families/lora/lora_update.h"

#include <algorithm>

#include "families/lora/lora_config.h"
#include "tensor/source_tensor.h"

namespace togguf::families {
namespace {

// Some rows or some columns of a matrix, in order: `first` plus every sum of strides.
struct Selection {
  uint64_t first = 0;
  std::vector<Axis> axes;

  uint64_t size() const { return Piece{.axes = axes}.size(); }
  uint64_t last() const { return Piece{.offset = first, .axes = axes}.source_index(size() - 1); }
  bool operator==(const Selection&) const = default;
};

// What a piece runs through slowly, and what it runs through for each of those.
struct Grid {
  Selection slow;
  Selection fast;
};

// Nothing unless the piece is a choice of rows times a choice of columns, or the transpose of one.
std::optional<Grid> grid_of(const Piece& piece, uint64_t row_length) {
  Selection rows{piece.offset / row_length};
  Selection columns{piece.offset % row_length};
  std::string order;
  for (Axis axis : piece.axes) {
    if (axis.stride >= row_length) {
      if (axis.stride % row_length != 0) return std::nullopt;
      rows.axes.push_back({axis.size, axis.stride / row_length});
      order += 'r';
      continue;
    }
    if (const uint64_t span = axis.size * axis.stride; span > row_length && span % row_length == 0) {
      if (row_length % axis.stride != 0) return std::nullopt;
      rows.axes.push_back({span / row_length, 1});
      order += 'r';
      axis.size = row_length / axis.stride;
    }
    columns.axes.push_back(axis);
    order += 'c';
  }
  if (columns.last() >= row_length) return std::nullopt;
  if (order.find("cr") == std::string::npos) return Grid{rows, columns};
  if (order.find("rc") == std::string::npos) return Grid{columns, rows};
  return std::nullopt;
}

// The selected rows of a factor, which is one strided piece.
View select_rows(const View& factor, const Selection& rows) {
  const Piece& piece = factor.pieces().front();
  const uint64_t rank = factor.size(1);
  const uint64_t row_stride = piece.source_index(rank) - piece.offset;
  // A leading axis of single steps reaches the first row.
  const uint64_t offset = piece.offset + rows.first * row_stride;
  Shape shape = {offset + 1};
  std::vector<uint64_t> strides = {1};
  for (const Axis& axis : rows.axes) {
    shape.push_back(axis.size);
    strides.push_back(axis.stride * row_stride);
  }
  shape.push_back(rank);
  strides.push_back(piece.source_index(1) - piece.offset);
  View view = View::of(piece.source, shape, strides).select(0, offset).reshape({rows.size(), rank});
  for (const ScalarStep& step : piece.steps) view = view.times(step.operand);
  return view;
}

Error uncarried(const ModelTensor& tensor, const LoraUpdate& update) {
  return update.outputs
      .mismatch(fmt::format(
          "llama.cpp's {} rearranges or joins the weight that it adapts in a way that no adapter can follow",
          tensor.name))
      .with(kMergeInstead);
}

// One matrix of a tensor: the factors that run along its rows and along its columns.
struct Factors {
  View slow;
  View fast;
};

Factors carry_to_matrix(const ModelTensor& tensor, const View& matrix, LoraUpdates& updates, const LoraUpdate& first,
                        bool inputs_first) {
  const uint64_t columns = matrix.size(1);
  const uint64_t rank = first.outputs.size(1);
  std::vector<View> slow;
  View fast = View::filled({columns, rank}, 0);
  std::optional<std::pair<const LoraUpdate*, Selection>> shared;
  for (const Piece& piece : matrix.pieces()) {
    if (piece.size() % columns != 0) throw uncarried(tensor, first);
    const auto found = updates.find(piece.source->name);
    if (found == updates.end()) {
      slow.push_back(View::filled({piece.size() / columns, rank}, 0));
      continue;
    }
    LoraUpdate& update = found->second;
    const std::optional<Grid> grid = grid_of(piece, update.stored_row_length);
    if (!grid || grid->fast.size() != columns || update.outputs.size(1) != rank) throw uncarried(tensor, update);
    // The fast factor serves all rows of the matrix.
    if (!shared) shared = {&update, grid->fast};
    if (shared->first != &update || shared->second != grid->fast) throw uncarried(tensor, update);

    const View& slow_factor = inputs_first ? update.inputs : update.outputs;
    const View& fast_factor = inputs_first ? update.outputs : update.inputs;
    if (grid->slow.last() >= slow_factor.size(0) || grid->fast.last() >= fast_factor.size(0)) {
      throw uncarried(tensor, update);
    }
    View rows = select_rows(slow_factor, grid->slow);
    for (const ScalarStep& step : piece.steps) {
      if (step.kind == ScalarStep::Kind::add) continue;
      if (step.kind != ScalarStep::Kind::multiply) throw uncarried(tensor, update);
      rows = rows.times(step.operand);
    }
    slow.push_back(rows);
    fast = select_rows(fast_factor, grid->fast);
    update.carried = true;
  }
  return {View::concat(slow), fast};
}

}  // namespace

std::optional<LoraUpdate> carry_updates(const ModelTensor& tensor, LoraUpdates& updates, bool inputs_first) {
  const View& view = tensor.view;
  const auto adapted =
      std::ranges::find_if(view.pieces(), [&](const Piece& piece) { return updates.contains(piece.source->name); });
  if (adapted == view.pieces().end()) return std::nullopt;
  const LoraUpdate& first = updates.find(adapted->source->name)->second;

  Factors factors;
  if (view.shape().size() == 2) {
    factors = carry_to_matrix(tensor, view, updates, first, inputs_first);
  } else if (view.shape().size() == 3) {
    std::vector<View> slow;
    std::vector<View> fast;
    for (uint64_t expert = 0; expert < view.size(0); ++expert) {
      const Factors matrix = carry_to_matrix(tensor, view.select(0, expert), updates, first, inputs_first);
      slow.push_back(matrix.slow);
      fast.push_back(matrix.fast);
    }
    factors = {View::stack(slow), View::stack(fast)};
  } else {
    throw uncarried(tensor, first);
  }
  if (inputs_first) std::swap(factors.slow, factors.fast);
  return LoraUpdate{factors.slow, factors.fast, row_length(view.shape())};
}

}  // namespace togguf::families
