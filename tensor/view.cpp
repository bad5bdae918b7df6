#include "tensor/view.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "tensor/source_tensor.h"

namespace togguf {
namespace {

using Axes = std::vector<Axis>;

uint64_t axes_size(const Axes& axes) {
  uint64_t size = 1;
  for (const Axis& axis : axes) size *= axis.size;
  return size;
}

Axes merged_axes(const std::vector<Axes>& groups) {
  Axes merged;
  for (const Axes& group : groups) {
    for (const Axis& axis : group) {
      if (axis.size == 1) continue;
      if (!merged.empty() && merged.back().stride == axis.size * axis.stride) {
        merged.back() = {merged.back().size * axis.size, axis.stride};
      } else {
        merged.push_back(axis);
      }
    }
  }
  return merged.empty() ? Axes{{1, 1}} : merged;
}

// Entries [first, first + count) of the dimension that `axes` make up, as boxes in order: each an offset and axes.
void cut_boxes(const Axes& axes, uint64_t offset, uint64_t first, uint64_t count,
               std::vector<std::pair<uint64_t, Axes>>& boxes) {
  if (count == 0) return;
  if (axes.empty()) {
    boxes.emplace_back(offset, axes);
    return;
  }
  const Axes inner(axes.begin() + 1, axes.end());
  const uint64_t step = axes_size(inner);
  while (count > 0) {
    const uint64_t start = offset + first / step * axes[0].stride;
    const bool whole = first % step == 0 && count >= step;
    const uint64_t taken = whole ? round_down(count, step) : std::min(count, step - first % step);
    if (whole) {
      boxes.emplace_back(start, axes).second[0].size = taken / step;
    } else {
      cut_boxes(inner, start, first % step, taken, boxes);
    }
    first += taken;
    count -= taken;
  }
}

std::shared_ptr<const SourceTensor> constant_source(std::vector<float> values) {
  return std::make_shared<const SourceTensor>(SourceTensor{"a constant", {}, ConstantEncoding{std::move(values)}});
}

}  // namespace

uint64_t Piece::size() const { return axes_size(axes); }

uint64_t Piece::source_index(uint64_t index) const {
  uint64_t position = offset;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    position += index % axis->size * axis->stride;
    index /= axis->size;
  }
  return position;
}

View View::of(std::shared_ptr<const SourceTensor> source, Shape shape, const std::vector<uint64_t>& strides) {
  Axes axes;
  if (strides.empty()) axes.push_back({element_count(shape), 1});
  for (size_t i = 0; i < strides.size(); ++i) axes.push_back({shape.at(i), strides[i]});
  View view;
  view.shape_ = std::move(shape);
  view.pieces_.push_back({std::move(source), 0, merged_axes({axes})});
  return view;
}

View View::constant(std::vector<float> values) {
  Shape shape = {values.size()};
  return of(constant_source(std::move(values)), std::move(shape));
}

View View::filled(Shape shape, float value) {
  const std::vector<uint64_t> strides(shape.size(), 0);
  return of(constant_source({value}), std::move(shape), strides);
}

View View::concat(const std::vector<View>& parts) {
  if (parts.empty()) throw Error("a tensor would have no parts; check the counts in config.json");
  View whole;
  whole.shape_ = parts[0].shape_;
  uint64_t outer = 0;
  for (const View& part : parts) {
    outer += whole.shape_[0] = part.size(0);
    if (part.shape_ != whole.shape_) throw part.mismatch("should join one of shape " + to_string(parts[0].shape_));
    if (element_count(part.shape_) > 0) {
      whole.pieces_.insert(whole.pieces_.end(), part.pieces_.begin(), part.pieces_.end());
    }
  }
  whole.shape_[0] = outer;
  return whole;
}

View View::stack(const std::vector<View>& parts) {
  std::vector<View> raised = parts;
  for (View& part : raised) part.shape_.insert(part.shape_.begin(), 1);
  return concat(raised);
}

uint64_t View::size(size_t axis) const {
  if (axis >= shape_.size()) throw mismatch(fmt::format("should have at least {} axes", axis + 1));
  return shape_[axis];
}

View View::expect(const Shape& shape) const {
  if (shape != shape_) throw mismatch("config.json implies " + to_string(shape));
  return *this;
}

View View::reshape(Shape shape) const {
  if (element_count(shape) != element_count(shape_)) throw mismatch("config.json implies " + to_string(shape));
  View view = *this;
  view.shape_ = std::move(shape);
  return view;
}

std::vector<Axes> View::axes_by_dimension(const Piece& piece) const {
  if (piece.size() == 0) throw mismatch("should not be empty");
  std::vector<Axes> groups(shape_.size());
  Axes rest = piece.axes;
  for (size_t dimension = shape_.size() - 1; dimension > 0; --dimension) {
    for (uint64_t needed = shape_[dimension]; needed > 1;) {
      if (rest.empty() || std::max(needed, rest.back().size) % std::min(needed, rest.back().size) != 0) {
        throw mismatch("its layout in the file cannot be regrouped so");
      }
      Axis& last = rest.back();
      const uint64_t taken = std::min(needed, last.size);
      groups[dimension].insert(groups[dimension].begin(), {taken, last.stride});
      last = {last.size / taken, last.stride * taken};
      if (last.size == 1) rest.pop_back();
      needed /= taken;
    }
  }
  groups[0] = rest;
  return groups;
}

View View::permute(const std::vector<size_t>& order) const {
  if (order.size() != shape_.size()) throw mismatch(fmt::format("should have {} axes", order.size()));
  if (order.empty()) return *this;
  if (pieces_.size() > 1 && order[0] != 0) throw mismatch("is joined along the axis that should move");
  View view = *this;
  for (size_t i = 0; i < order.size(); ++i) view.shape_[i] = size(order[i]);
  for (Piece& piece : view.pieces_) {
    const std::vector<Axes> groups = axes_by_dimension(piece);
    std::vector<Axes> permuted;
    permuted.reserve(order.size());
    for (const size_t axis : order) permuted.push_back(groups[axis]);
    piece.axes = merged_axes(permuted);
  }
  return view;
}

View View::transpose(size_t first, size_t second) const {
  size(std::max(first, second));
  std::vector<size_t> order(shape_.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return permute(order);
}

View View::slice_outer(uint64_t first, uint64_t count) const {
  View view;
  view.shape_ = shape_;
  view.shape_[0] = count;
  const uint64_t step = element_count(Shape(shape_.begin() + 1, shape_.end()));
  uint64_t skipped = first * step;
  uint64_t wanted = count * step;
  for (const Piece& piece : pieces_) {
    const uint64_t start = std::min(skipped, piece.size());
    const uint64_t taken = std::min(wanted, piece.size() - start);
    std::vector<std::pair<uint64_t, Axes>> boxes;
    cut_boxes(piece.axes, piece.offset, start, taken, boxes);
    for (const auto& [offset, axes] : boxes) {
      view.pieces_.push_back({piece.source, offset, merged_axes({axes}), piece.steps});
    }
    skipped -= start;
    wanted -= taken;
  }
  return view;
}

View View::slice(size_t axis, uint64_t first, uint64_t count) const {
  if (first > size(axis) || count > size(axis) - first) {
    throw mismatch(fmt::format("config.json implies at least {} entries on axis {}", first + count, axis));
  }
  if (axis == 0) return slice_outer(first, count);
  // Where pieces end inside an entry of the outer axis, each entry is sliced alone.
  const uint64_t entry = element_count(Shape(shape_.begin() + 1, shape_.end()));
  if (count > 0 && entry > 0 &&
      std::ranges::any_of(pieces_, [entry](const Piece& piece) { return piece.size() % entry != 0; })) {
    std::vector<View> entries(shape_[0]);
    for (uint64_t i = 0; i < entries.size(); ++i) entries[i] = select(0, i).slice(axis - 1, first, count);
    return stack(entries);
  }
  View view = *this;
  view.shape_[axis] = count;
  if (count == 0) view.pieces_.clear();
  for (Piece& piece : view.pieces_) {
    std::vector<Axes> groups = axes_by_dimension(piece);
    std::vector<std::pair<uint64_t, Axes>> boxes;
    cut_boxes(groups[axis], piece.offset, first, count, boxes);
    if (boxes.size() != 1) throw mismatch("its layout in the file cannot be sliced so");
    std::tie(piece.offset, groups[axis]) = boxes[0];
    piece.axes = merged_axes(groups);
  }
  return view;
}

View View::select(size_t axis, uint64_t index) const {
  View view = slice(axis, index, 1);
  view.shape_.erase(view.shape_.begin() + axis);
  return view;
}

View View::with_step(ScalarStep step) const {
  View view = *this;
  for (Piece& piece : view.pieces_) piece.steps.push_back(step);
  return view;
}

Error View::mismatch(std::string_view expectation) const {
  const SourceTensor* source = pieces_.empty() ? nullptr : pieces_[0].source.get();
  const std::string file = source != nullptr && source->bytes.file ? source->bytes.file->path.string() + ": " : "";
  return Error("{}{} has shape {}, but {}", file, source != nullptr ? source->name : "a tensor", to_string(shape_),
               expectation);
}

}  // namespace togguf
