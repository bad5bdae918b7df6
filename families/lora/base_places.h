#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "families/lora/base_names.h"

namespace togguf::families {

// Rows of a stored tensor. Those of a stack are counted through all its matrices.
struct RowRange {
  std::string tensor;
  uint64_t first = 0;
  uint64_t count = 0;
  bool is_interleaved = false;  // the files alternate between the rows of its two halves
};

// Where the files keep a matrix that transformers has in memory, or a stack of experts' matrices.
struct Place {
  uint64_t rows = 0;  // of each matrix, as it is stored
  uint64_t columns = 0;
  bool inputs_first = false;
  std::vector<std::vector<RowRange>> matrices = {};

  uint64_t inputs() const { return inputs_first ? rows : columns; }
  uint64_t outputs() const { return inputs_first ? columns : rows; }
};

// transformers stacks experts, and joins and splits projections, as it loads a checkpoint. This follows it, and
// collects changes to the parts.
class BasePlaces {
 public:
  explicit BasePlaces(Checkpoint::Tensors& tensors) : tensors_(tensors), names_(tensors) {}

  const BaseNames& names() const { return names_; }

  // `name` is a tensor's, in memory. The number of its outputs says where keys and values start in a fused matrix.
  std::optional<Place> find(std::string_view name, uint64_t outputs) const;
  // The same for a tensor with any number of axes, such as a convolution's, as a matrix with a row for each output.
  std::optional<Place> find_flattened(std::string_view name) const;

  // Replaces each part of one of a place's matrices by changed(part, its first row in the matrix).
  void change(const std::vector<RowRange>& matrix, uint64_t columns,
              const std::function<View(const View& rows, uint64_t first)>& changed);
  // Puts the changes into the tensors.
  void commit();

 private:
  Place whole(const std::string& tensor) const;
  std::optional<Place> stored_whole(const std::string& spelling) const;
  std::optional<Place> stored_by_expert(const std::string& spelling) const;
  std::optional<Place> stored_in_halves(const std::string& spelling) const;
  std::optional<Place> half_of_fused(const std::string& spelling) const;
  std::optional<Place> one_of_stack(const std::string& spelling) const;
  std::optional<Place> third_of_fused(const std::string& spelling, uint64_t outputs) const;

  Checkpoint::Tensors& tensors_;
  BaseNames names_;
  std::map<std::string, std::map<uint64_t, View>> changes_;  // by tensor and first row
};

}  // namespace togguf::families
