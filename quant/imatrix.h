#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/file.h"
#include "quant/recipe.h"

namespace togguf::quant {

struct ImatrixOptions {
  Path path;
  std::vector<std::string> include_weights;
  std::vector<std::string> exclude_weights;
};

// An importance matrix, matched to one model's tensors. Its values stay in the file, which for the largest models
// has a gigabyte. Thread-safe.
class Imatrix {
 public:
  // Refuses a broken file and one from another model. Sets each tensor's has_importance, and gives notice of the
  // tensors that it misses and the experts that calibration never chose.
  Imatrix(const ImatrixOptions& options, std::span<TensorFacts> tensors, Notices& notices);

  // The importance of each column of one matrix (an expert, say) of tensors[tensor]. False if there is no entry.
  bool read(size_t tensor, uint64_t matrix, std::span<float> columns) const;

  // Sets the quantize.imatrix.* keys.
  void describe(Metadata& metadata) const;
  const io::SourceFile& file() const;
};

}  // namespace togguf::quant
