#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "quant/kernels/feedback/products.h"

namespace togguf::quant {

// Calls `visit` for every index up to `count`, in any order and on any threads.
using ForEach = void (*)(size_t count, const std::function<void(size_t index)>& visit);
void for_each_in_turn(size_t count, const std::function<void(size_t index)>& visit);

// The correlations C of one span of columns, as  C = U D U^T,  where D has a block for each unit and U is upper
// triangular with identity blocks. Units are taken in the order of their importance, since only later ones can cancel
// an error; a unit's *turn* is its place in that order.
class SpanFactor {
 public:
  // Starts with no correlations. There is a whole number of units.
  explicit SpanFactor(std::span<const float> importance);
  static uint64_t bytes_for(uint64_t width);

  // Adds  gains[i] * gains[j] * triangle(i, j)  to each correlation whose later column i is in unit number `unit`.
  // `triangle` holds those rows of a strict lower triangle.
  void add_correlations(size_t unit, const float* triangle, const float* gains);

  // Factors what was added. False if that is far from positive definite, or not finite.
  [[nodiscard]] bool finish(ForEach for_each = for_each_in_turn);

  size_t units() const { return unit_at_.size(); }
  size_t unit_at(size_t turn) const { return unit_at_[turn]; }

  // Line i says how far each column of this turn moves for an error in the i-th column of the earlier turns.
  const Line* across(size_t turn) const { return &lines_[kUnit * turn * (turn + 1) / 2]; }
  // Line i says how far each later column of the unit moves back when column i misses its target.
  const Line* within(size_t turn) const { return across(turn) + kUnit * turn; }
  // For each column, the share of its importance that later columns cannot take over.
  std::span<const float> own_shares() const { return own_shares_; }

 private:
  Line* panel(size_t turn) { return &lines_[kUnit * turn * (turn + 1) / 2]; }
  void subtract_later_turns(size_t turn, std::span<Line> scratch, ForEach for_each);

  std::vector<uint32_t> unit_at_;
  std::vector<uint32_t> turn_of_;
  std::vector<Line> lines_;
  std::vector<float> own_shares_;
};

// A row's spans, in order.
using Factor = std::vector<SpanFactor>;

}  // namespace togguf::quant
