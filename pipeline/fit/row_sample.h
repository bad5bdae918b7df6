#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "pipeline/stream/stream.h"
#include "tensor/view.h"

namespace togguf::pipeline {

// Some rows of one matrix of a view.
struct RowSample {
  size_t tensor;  // the caller's name for the view
  const View* view;
  uint64_t matrix;
  std::vector<uint64_t> rows;
};

// A few ten thousand weights of the view, however large it is, and the same for the same seed. `usage` has a share
// for each matrix: the more a matrix is used, the likelier it is drawn.
std::vector<RowSample> draw_rows(size_t tensor, const View& view, std::span<const double> usage, uint64_t seed);

// Calls `visit` with each sample's index and its rows, one after another, on several threads at once.
void read_rows(std::span<const RowSample> samples, const StreamOptions& options,
               const std::function<void(size_t, std::span<const float>)>& visit);

}  // namespace togguf::pipeline
