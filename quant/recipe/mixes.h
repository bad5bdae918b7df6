#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "quant/recipe/recipe.h"

namespace togguf::quant {

// A --type: most matrices get `base`, and the rules in mixes.cpp name the exceptions.
struct Mix {
  std::string_view name;
  uint32_t file_type;
  TensorType base;
};

std::span<const Mix> mixes();

// The type that the mix wants for each tensor, whether or not its rows fit that type's blocks.
// It means nothing for a tensor that is not quantizable.
std::vector<TensorType> apply_mix(const Mix& mix, const ModelFacts& model);

// `type`, or its stand-in where rows of this length are no whole number of its blocks.
TensorType fitting_type(TensorType type, uint64_t row_length);

// Whether the type gives a useless tensor without an importance matrix.
bool needs_importance(TensorType type);

// Whether the embedding is the output matrix too.
bool has_tied_embedding(const ModelFacts& model);

}  // namespace togguf::quant
