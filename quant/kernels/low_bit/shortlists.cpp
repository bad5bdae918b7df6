#include "quant/kernels/low_bit/shortlists.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

namespace togguf::quant::low_bit {
namespace {

// Among entries equally far from a point, the larger ones win more often: the outermost points also stand for
// all the weights beyond them. Remaining ties are scrambled, so that no axis is favoured.
std::vector<Point> by_preference(const CodeBook& book) {
  std::vector<Point> entries = book.entries;
  std::ranges::sort(entries, std::greater(), [&](Point point) {
    float energy = 0;
    for (size_t axis = 0; axis < book.lattice.dimensions; ++axis) {
      const float value = book.values[book.lattice.digit(point, axis)];
      energy += value * value;
    }
    return std::pair(energy, point * 2654435761U);
  });
  return entries;
}

// Row n holds each entry's squared distance from point number n of `half`, along that many axes from `first_axis`.
std::vector<uint8_t> half_distances(const std::vector<Point>& entries, const Lattice& half, size_t first_axis) {
  std::vector<uint8_t> distances(half.size() * entries.size());
  for (size_t number = 0; number < half.size(); ++number) {
    for (size_t axis = 0; axis < half.dimensions; ++axis) {
      const int digit = half.digit(half.point(number), axis);
      for (size_t entry = 0; entry < entries.size(); ++entry) {
        const int difference = half.digit(entries[entry], first_axis + axis) - digit;
        distances[number * entries.size() + entry] += difference * difference;
      }
    }
  }
  return distances;
}

}  // namespace

Shortlists::Shortlists(const CodeBook& book, size_t count)
    : pairs_per_point(count), pairs(book.lattice.size() * count) {
  const std::vector<Point> entries = by_preference(book);
  Lattice half = book.lattice;
  half.dimensions /= 2;
  const std::vector<uint8_t> low = half_distances(entries, half, 0);
  const std::vector<uint8_t> high = half_distances(entries, half, half.dimensions);

  std::vector<uint8_t> distances(entries.size());
  std::vector<Point> nearest;
  for (size_t number = 0; number < book.lattice.size(); ++number) {
    const uint8_t* low_row = &low[number % half.size() * entries.size()];
    const uint8_t* high_row = &high[number / half.size() * entries.size()];
    std::transform(low_row, low_row + entries.size(), high_row, distances.begin(), std::plus<uint8_t>());
    nearest.clear();
    for (int distance = 0; nearest.size() < 2 * count; ++distance) {
      for (size_t entry = 0; nearest.size() < 2 * count; ++entry) {
        const void* found = std::memchr(distances.data() + entry, distance, entries.size() - entry);
        if (found == nullptr) break;
        entry = static_cast<const uint8_t*>(found) - distances.data();
        nearest.push_back(entries[entry]);
      }
    }
    std::memcpy(&pairs[number * count], nearest.data(), count * sizeof(int32_t));
  }
}

}  // namespace togguf::quant::low_bit
