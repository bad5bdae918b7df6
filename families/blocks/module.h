#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::families {

// llama.cpp's limit.
inline constexpr uint32_t kMaxLayers = 512;

// A part of a model on its way to GGUF: it takes from one prefix of the checkpoint and adds under one of GGUF's.
// Where a method has both, the GGUF name comes first.
class ModuleBuilder : public Checkpoint {
 public:
  // `gguf_prefix` is empty or ends in a dot, as "blk.3." does.
  ModuleBuilder(Checkpoint source, Model& model, std::string gguf_prefix = "")
      : Checkpoint(std::move(source)), model_(&model), gguf_prefix_(std::move(gguf_prefix)) {}

  Model& model() const { return *model_; }
  // Takes from further down, and adds where this one does.
  ModuleBuilder part(std::string_view source_prefix) const { return {under(source_prefix), *model_, gguf_prefix_}; }
  // The first `count` items of a list, which take from `list`.N and add under `gguf_list`.N.
  std::vector<ModuleBuilder> numbered(std::string_view gguf_list, std::string_view list, uint32_t count) const;

  // Writes "ARCHITECTURE.key".
  void set(std::string_view key, Value value) const;
  // The same as a u32, which is how llama.cpp reads every count.
  void set_count(std::string_view key, uint64_t count) const;

  void add(std::string_view name, View view, std::optional<TensorType> fixed_type = std::nullopt) const;
  void copy(std::string_view name, std::string_view source_name, const Shape& shape) const;

  // For a bias that llama.cpp insists on, and that the model has only if `stored`.
  void copy_or_zeros(std::string_view name, std::string_view source_name, const Shape& shape, bool stored) const;
  // Copies NAME.weight and, if asked, NAME.bias, which has the size of the weight's first axis.
  void copy_weight(std::string_view name, std::string_view source_name, const Shape& shape, bool bias = false) const;
  void copy_weight_and_bias(std::string_view name, std::string_view source_name, const Shape& shape) const;
  // The weight of a convolution over each channel alone, as [channels, kernel].
  View take_depthwise(std::string_view source_name, uint64_t channels, uint64_t kernel) const;

  // These amend what has been added. `added` lasts until the next tensor is.
  View& added(std::string_view name) const;
  void scale(std::string_view name, float factor) const;
  // Gives each of these matrices, named without ".weight", a bias of zeros.
  void add_zero_biases(std::initializer_list<std::string_view> names) const;

 private:
  Model* model_;
  std::string gguf_prefix_;
};

}  // namespace togguf::families
