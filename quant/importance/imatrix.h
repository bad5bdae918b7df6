#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/os/file.h"
#include "quant/importance/summed_files.h"
#include "quant/recipe/recipe.h"

namespace togguf::quant {

class Moments;

// How many entries' second moments were used for error feedback. Absent if none were.
inline constexpr std::string_view kMomentsCountKey = "quantize.imatrix.moments_count";

struct ImatrixOptions {
  Path path;
  std::vector<std::string> include_weights;
  std::vector<std::string> exclude_weights;
  std::vector<uint32_t> pruned_layers;  // numbered as in the file; the tensors have their new names
  std::vector<Path> more_paths = {};    // added to the first
  bool feedback = true;                 // whether second moments are used
};

// An importance matrix, matched to one model's tensors. Its values stay in the files, which for the largest models
// have many gigabytes. Thread-safe.
class Imatrix {
 public:
  // Refuses a broken file and one from another model. Sets each tensor's has_importance, and gives notice of the
  // tensors that it misses and the experts that calibration never chose.
  Imatrix(const ImatrixOptions& options, std::span<TensorFacts> tensors, Notices& notices);

  // The importance of each column of one matrix (an expert, say) of tensors[tensor]. False if there is no entry.
  bool read(size_t tensor, uint64_t matrix, std::span<float> columns) const;

  // How many of calibration's inputs went through the matrix, if the file says.
  std::optional<float> input_count(size_t tensor, uint64_t matrix) const;

  // For error feedback. Null if there are none, or the options decline them.
  const Moments* moments(size_t tensor) const { return moments_of_tensor_.at(tensor).get(); }

  // Whether --include-weights or --exclude-weights left nothing, which counts as having no importance matrix.
  bool empty() const { return used_entries_ == 0; }

  // Sets the quantize.imatrix.* keys.
  void describe(Metadata& metadata) const;
  std::vector<std::shared_ptr<const io::SourceFile>> files() const;

 private:
  const SummedEntry* entry_of(size_t tensor) const;
  void match(std::span<const TensorFacts> tensors, Notices& notices);
  void filter(const ImatrixOptions& options, std::span<TensorFacts> tensors, Notices& notices);
  void check_values(std::span<const TensorFacts> tensors, Notices& notices) const;
  void find_moments(std::span<const TensorFacts> tensors);

  ImatrixFiles files_;
  std::vector<SummedEntry> entries_;
  std::vector<std::optional<size_t>> entry_of_tensor_;
  std::vector<std::shared_ptr<const Moments>> moments_of_tensor_;
  uint32_t used_entries_ = 0;
};

}  // namespace togguf::quant
