#pragma once

#include <map>
#include <string>
#include <vector>

#include "families/architecture.h"
#include "quant/recipe/recipe.h"

namespace togguf::test {

struct ModelOutline {
  std::string architecture = "llama";
  uint32_t layers = 16;
  uint32_t experts = 0;
  uint32_t heads = 8;
  uint32_t value_heads = 8;
  uint64_t width = 256;
  uint64_t feed_forward = 512;
  bool tied = false;
  TensorType native = TensorType::BF16;
};

// A decoder's tensors without weights.
struct OutlinedModel {
  explicit OutlinedModel(const ModelOutline& outline = {});

  quant::TensorFacts& at(const std::string& name);
  size_t index_of(const std::string& name) const;
  // As if every tensor of a layer had an entry.
  OutlinedModel& with_imatrix();
  quant::ModelFacts facts() const {
    return {metadata, tensors, from_gguf, has_imatrix, families::architecture_of(metadata).mix};
  }

  quant::Recipe recipe(std::string_view file_type, const quant::RecipeOptions& options = {});
  // Type names by tensor name.
  std::map<std::string, std::string> types(std::string_view file_type, const quant::RecipeOptions& options = {});

  Metadata metadata;
  std::vector<quant::TensorFacts> tensors;
  bool from_gguf = false;
  bool has_imatrix = false;
  Notices notices;  // of the last recipe
};

}  // namespace togguf::test
