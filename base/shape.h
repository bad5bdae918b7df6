#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace togguf {

// Outermost axis first, as in PyTorch; GGUF files store the reverse. A row is a run along the last axis.
using Shape = std::vector<uint64_t>;

inline uint64_t element_count(const Shape& shape) {
  uint64_t count = 1;
  for (const uint64_t size : shape) count *= size;
  return count;
}

inline uint64_t row_length(const Shape& shape) { return shape.empty() ? 1 : shape.back(); }

// The rows of one matrix, such as one expert of a stack.
inline uint64_t matrix_rows(const Shape& shape) { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }

constexpr uint64_t divide_up(uint64_t value, uint64_t unit) { return (value + unit - 1) / unit; }
constexpr uint64_t round_up(uint64_t value, uint64_t unit) { return divide_up(value, unit) * unit; }
constexpr uint64_t round_down(uint64_t value, uint64_t unit) { return value / unit * unit; }

// "[96, 64]"
std::string to_string(const Shape& shape);

}  // namespace togguf
