#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/shape.h"

namespace togguf {

struct SourceTensor;

struct Axis {
  uint64_t size;
  uint64_t stride;  // in weights of the source

  bool operator==(const Axis&) const = default;
};

// Applied to each decoded weight, in float32.
struct ScalarStep {
  enum class Kind { add, multiply, exp, power, at_least } kind;
  float operand = 0;
};

// Consecutive weights of a view: those of `source` at `offset` plus every sum of strides, last axis fastest.
// The axes say nothing of the view's shape. There is at least one; neighbours that can be merged are merged.
struct Piece {
  std::shared_ptr<const SourceTensor> source;
  uint64_t offset = 0;
  std::vector<Axis> axes;
  std::vector<ScalarStep> steps;

  uint64_t size() const;
  // Where the piece's weight number `index` lies in the source.
  uint64_t source_index(uint64_t index) const;
};

// A lazy tensor: a shape, and the pieces that fill it in row-major order. Operations behave as PyTorch's do, touch no
// weights, and throw an Error that names the source tensor when the shape does not allow them.
class View {
 public:
  // Empty `strides` mean row-major.
  static View of(std::shared_ptr<const SourceTensor> source, Shape shape, const std::vector<uint64_t>& strides = {});
  static View constant(std::vector<float> values);
  static View filled(Shape shape, float value);
  // Along the outer axis.
  static View concat(const std::vector<View>& parts);
  // Along a new outer axis.
  static View stack(const std::vector<View>& parts);

  const Shape& shape() const { return shape_; }
  uint64_t size(size_t axis) const;
  const std::vector<Piece>& pieces() const { return pieces_; }

  // Refuses any other shape than the one that the config implies.
  View expect(const Shape& shape) const;

  View reshape(Shape shape) const;
  // A view of several pieces must keep its outer axis first.
  View permute(const std::vector<size_t>& order) const;
  View transpose(size_t first, size_t second) const;
  View slice(size_t axis, uint64_t first, uint64_t count) const;
  // Drops the axis.
  View select(size_t axis, uint64_t index) const;
  // The sizes must add up to the axis.
  template <size_t N>
  std::array<View, N> split(size_t axis, const uint64_t (&sizes)[N]) const {
    std::array<View, N> parts;
    uint64_t first = 0;
    for (size_t i = 0; i < N; first += sizes[i++]) parts[i] = slice(axis, first, sizes[i]);
    if (first != size(axis)) throw mismatch(fmt::format("axis {} should have {} entries", axis, first));
    return parts;
  }

  View plus(float addend) const { return with_step({ScalarStep::Kind::add, addend}); }
  View times(float factor) const { return with_step({ScalarStep::Kind::multiply, factor}); }
  View exp() const { return with_step({ScalarStep::Kind::exp}); }
  View power(float exponent) const { return with_step({ScalarStep::Kind::power, exponent}); }
  View at_least(float floor) const { return with_step({ScalarStep::Kind::at_least, floor}); }

  // "FILE: TENSOR has shape [..], but EXPECTATION"
  Error mismatch(std::string_view expectation) const;

 private:
  View with_step(ScalarStep step) const;
  View slice_outer(uint64_t first, uint64_t count) const;
  // The piece's axes, grouped by the axis of the view that they make up.
  std::vector<std::vector<Axis>> axes_by_dimension(const Piece& piece) const;

  Shape shape_;
  std::vector<Piece> pieces_;
};

}  // namespace togguf
