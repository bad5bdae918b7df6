#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace togguf::quant::low_bit {

// A point of a lattice: one digit for each weight of a group, the first weight's in the lowest bits.
using Point = uint16_t;

struct Lattice {
  size_t dimensions;
  size_t levels;  // digits run from 0 to levels - 1
  int digit_bits;

  constexpr int digit(Point point, size_t axis) const {
    return (point >> (axis * digit_bits)) & ((1 << digit_bits) - 1);
  }

  // Points are also numbered without gaps, by reading their digits in base `levels`.
  constexpr size_t size() const {
    size_t points = 1;
    for (size_t axis = 0; axis < dimensions; ++axis) points *= levels;
    return points;
  }
  constexpr Point point(size_t number) const {
    size_t digits = 0;
    for (size_t axis = 0; axis < dimensions; ++axis, number /= levels) digits |= number % levels << (axis * digit_bits);
    return static_cast<Point>(digits);
  }
};

inline constexpr Lattice kOctets{.dimensions = 8, .levels = 3, .digit_bits = 2};    // IQ1 and IQ2
inline constexpr Lattice kQuartets{.dimensions = 4, .levels = 8, .digit_bits = 3};  // IQ3

// The points of a lattice that a type can store.
struct CodeBook {
  Lattice lattice;
  std::array<float, 8> values;  // of each digit
  std::vector<Point> entries;
  std::vector<uint16_t> entry_at;  // by point; meaningless for points outside the book
  std::vector<int8_t> expanded;    // each entry's values, entry after entry
};

// Each is built at its first use.
const CodeBook& iq1_book();
const CodeBook& iq2_xxs_book();
const CodeBook& iq2_xs_book();
const CodeBook& iq2_s_book();
const CodeBook& iq3_xxs_book();
const CodeBook& iq3_s_book();

}  // namespace togguf::quant::low_bit
