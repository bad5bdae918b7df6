#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "quant/kernels/low_bit/code_books.h"

namespace togguf::quant::low_bit {

// For every point of a book's lattice, the entries worth trying for weights that round to it, the likeliest first.
struct Shortlists {
  Shortlists(const CodeBook& book, size_t count);

  size_t pairs_per_point;
  std::vector<int32_t> pairs;  // by lattice number; two Points in each, so that one gather brings both
};

}  // namespace togguf::quant::low_bit
