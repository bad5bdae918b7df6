#include "quant/kernels/feedback/factor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace togguf::quant {
namespace {

using Square = std::array<Line, kUnit>;

// With a square of the other operand, this many lines stay in the L1 cache.
constexpr size_t kLinesAtOnce = 128;
// Damping keeps the pivots of true correlations far above this.
constexpr float kLeastPivot = 1e-3F;

// From the upper triangle of a symmetric A, the transpose of the upper triangular R with  A = R R^T.
bool find_root(const Line* upper, Square& transposed) {
  for (size_t j = kUnit; j-- > 0;) {
    Line column = {};
    for (size_t i = 0; i <= j; ++i) column[i] = upper[i][j];
    for (size_t k = j + 1; k < kUnit; ++k) {
      for (size_t i = 0; i < kUnit; ++i) column[i] -= transposed[k][i] * transposed[k][j];
    }
    if (!(column[j] > kLeastPivot && column[j] <= 1)) return false;
    const float per_root = 1 / std::sqrt(column[j]);
    for (size_t i = 0; i < kUnit; ++i) transposed[j][i] = i <= j ? column[i] * per_root : 0;
  }
  return true;
}

Square inverse_of_lower(const Square& lower) {
  Square inverse;
  for (size_t i = 0; i < kUnit; ++i) {
    Line row = {};
    row[i] = 1;
    for (size_t k = 0; k < i; ++k) {
      for (size_t j = 0; j < kUnit; ++j) row[j] -= lower[i][k] * inverse[k][j];
    }
    const float per_pivot = 1 / lower[i][i];
    for (size_t j = 0; j < kUnit; ++j) inverse[i][j] = row[j] * per_pivot;
  }
  return inverse;
}

void transpose_square(const Line* square, float sign, Line* out) {
  for (size_t i = 0; i < kUnit; ++i) {
    for (size_t j = 0; j < kUnit; ++j) out[i][j] = sign * square[j][i];
  }
}

void multiply_lines(Line* lines, size_t count, const Line* square) {
  for (size_t first = 0; first < count; first += kUnit) {
    Square product = {};
    add_product(lines + first, square, kUnit, product.data());
    std::ranges::copy(product, lines + first);
  }
}

}  // namespace

void for_each_in_turn(size_t count, const std::function<void(size_t)>& visit) {
  for (size_t index = 0; index < count; ++index) visit(index);
}

SpanFactor::SpanFactor(std::span<const float> importance)
    : unit_at_(importance.size() / kUnit),
      turn_of_(units()),
      lines_(bytes_for(importance.size()) / sizeof(Line)),
      own_shares_(importance.size()) {
  std::vector<double> totals(units());
  for (size_t i = 0; i < importance.size(); ++i) totals[i / kUnit] += importance[i];
  std::iota(unit_at_.begin(), unit_at_.end(), 0);
  std::ranges::stable_sort(unit_at_, std::greater(), [&](uint32_t unit) { return totals[unit]; });
  for (uint32_t turn = 0; turn < units(); ++turn) {
    turn_of_[unit_at_[turn]] = turn;
    for (size_t i = 0; i < kUnit; ++i) panel(turn)[kUnit * turn + i][i] = 1;
  }
}

uint64_t SpanFactor::bytes_for(uint64_t width) { return width * (width / kUnit + 1) / 2 * sizeof(Line); }

void SpanFactor::add_correlations(size_t unit, const float* triangle, const float* gains) {
  const float* rows[kUnit];
  for (size_t i = 0; i < kUnit; triangle += unit * kUnit + i, ++i) rows[i] = triangle;
  const size_t turn = turn_of_[unit];
  for (size_t other = 0; other <= unit; ++other) {
    Square square = {};
    for (size_t i = 0; i < kUnit; ++i) {
      const float gain = gains[unit * kUnit + i];
      const size_t count = other == unit ? i : kUnit;
      for (size_t j = 0; j < count; ++j) square[i][j] = gain * gains[other * kUnit + j] * rows[i][other * kUnit + j];
    }
    // Lines belong to the earlier turn's columns.
    const size_t other_turn = turn_of_[other];
    Line* out = panel(std::max(turn, other_turn)) + kUnit * std::min(turn, other_turn);
    for (size_t i = 0; i < kUnit; ++i) {
      if (turn < other_turn) {
        for (size_t j = 0; j < kUnit; ++j) out[i][j] += square[i][j];
      } else {
        for (size_t j = 0; j < kUnit; ++j) out[i][j] += square[j][i];
      }
    }
  }
}

void SpanFactor::subtract_later_turns(size_t turn, std::span<Line> scratch, ForEach for_each) {
  for (size_t later = turn + 1; later < units(); ++later) {
    transpose_square(panel(later) + kUnit * turn, -1, &scratch[kUnit * later]);
  }
  const size_t lines = kUnit * (turn + 1);
  for_each((lines + kLinesAtOnce - 1) / kLinesAtOnce, [&](size_t part) {
    const size_t first = part * kLinesAtOnce;
    for (size_t later = turn + 1; later < units(); ++later) {
      add_product(panel(later) + first, &scratch[kUnit * later], std::min(kLinesAtOnce, lines - first),
                  panel(turn) + first);
    }
  });
}

// Cholesky's method from the last turn back gives  C = R R^T.  U is R with each panel divided by its diagonal block.
bool SpanFactor::finish(ForEach for_each) {
  std::vector<Line> scratch(kUnit * units());
  for (size_t turn = units(); turn-- > 0;) {
    subtract_later_turns(turn, scratch, for_each);
    Line* diagonal = panel(turn) + kUnit * turn;
    Square root;
    if (!find_root(diagonal, root)) return false;
    const Square inverse = inverse_of_lower(root);
    multiply_lines(panel(turn), kUnit * turn, inverse.data());
    transpose_square(inverse.data(), 1, diagonal);
  }
  for_each(units(), [&](size_t turn) {
    Line* diagonal = panel(turn) + kUnit * turn;
    multiply_lines(panel(turn), kUnit * turn, diagonal);
    for (size_t i = 0; i < kUnit; ++i) {
      const float root = 1 / diagonal[i][i];
      own_shares_[unit_at_[turn] * kUnit + i] = root * root;
      for (float& value : diagonal[i].values) value *= root;
    }
  });
  return true;
}

}  // namespace togguf::quant
