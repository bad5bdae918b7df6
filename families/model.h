#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/metadata.h"
#include "base/tensor_type.h"
#include "tensor/view.h"

namespace togguf::families {

struct ModelTensor {
  std::string name;
  View view;
  // For a tensor that the runtime takes in one type only, and that the recipe cannot tell by its name.
  std::optional<TensorType> fixed_type;
};

// What one GGUF model holds, before any type is chosen.
struct Model {
  Metadata metadata;
  std::vector<ModelTensor> tensors;

  void add(std::string name, View view, std::optional<TensorType> fixed_type = std::nullopt) {
    tensors.push_back({std::move(name), std::move(view), fixed_type});
  }
};

}  // namespace togguf::families
