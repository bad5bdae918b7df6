#pragma once

#include <string>
#include <string_view>

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::families {

// A part of a model on its way to GGUF: it takes from one prefix of the checkpoint and adds under one of GGUF's.
// Where a method has both, the GGUF name comes first.
class Module : public Checkpoint {
 public:
  // `gguf_prefix` is empty or ends in a dot, as "blk.3." does.
  Module(Checkpoint source, Model& model, std::string gguf_prefix = "")
      : Checkpoint(std::move(source)), model_(&model), gguf_prefix_(std::move(gguf_prefix)) {}

  Model& model() const { return *model_; }
  // Takes from further down, and adds where this one does.
  Module part(std::string_view source_prefix) const { return {under(source_prefix), *model_, gguf_prefix_}; }

  void add(std::string_view name, View view, std::optional<TensorType> fixed_type = std::nullopt) const;
  void copy(std::string_view name, std::string_view source_name, const Shape& shape) const;

  // For a bias that llama.cpp insists on, and that the model has only if `stored`.
  void copy_or_zeros(std::string_view name, std::string_view source_name, const Shape& shape, bool stored) const;
  // Copies NAME.weight and, if asked, NAME.bias, which has the size of the weight's first axis.
  void copy_weight(std::string_view name, std::string_view source_name, const Shape& shape, bool bias = false) const;

 private:
  Model* model_;
  std::string gguf_prefix_;
};

}  // namespace togguf::families
