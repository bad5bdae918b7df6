#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace togguf::bench {

inline constexpr size_t kRowLength = 2048;

// `source` is gaussian, heavy (a scale for each column, and rare outliers), laplace, student or uniform; or the path
// of a file of float32 values.
std::vector<float> sample_weights(const std::string& source, size_t rows);

// One row of log-normal importance, whose logarithm has the standard deviation `skew`.
std::vector<float> sample_importance(float skew);

}  // namespace togguf::bench
