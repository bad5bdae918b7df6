#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/os/file.h"
#include "quant/importance/imatrix_file.h"
#include "quant/recipe/recipe.h"

namespace togguf::quant {

struct ImatrixOptions {
  Path path;
  std::vector<std::string> include_weights;
  std::vector<std::string> exclude_weights;
  std::vector<uint32_t> pruned_layers;  // numbered as in the file; the tensors have their new names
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

  // How many of calibration's inputs went through the matrix, if the file says.
  std::optional<float> input_count(size_t tensor, uint64_t matrix) const;

  // Whether --include-weights or --exclude-weights left nothing, which counts as having no importance matrix.
  bool empty() const { return used_entries_ == 0; }

  // Sets the quantize.imatrix.* keys.
  void describe(Metadata& metadata) const;
  const io::SourceFile& file() const { return *source_; }

 private:
  const ImatrixEntry* entry_of(size_t tensor) const;
  // Returns whether calibration saw the matrix.
  bool read_means(const ImatrixEntry& entry, uint64_t matrix, std::span<float> columns) const;
  void match(std::span<const TensorFacts> tensors, Notices& notices);
  void filter(const ImatrixOptions& options, std::span<TensorFacts> tensors, Notices& notices);
  void check_values(std::span<const TensorFacts> tensors, Notices& notices) const;

  io::File file_;
  std::shared_ptr<const io::SourceFile> source_;
  ImatrixIndex index_;
  std::vector<std::optional<size_t>> entry_of_tensor_;
  uint32_t used_entries_ = 0;
};

}  // namespace togguf::quant
