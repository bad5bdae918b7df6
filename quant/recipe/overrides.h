#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quant/recipe/recipe.h"

// The types that the user chose for single tensors.
namespace togguf::quant {

// A type that togguf can write, such as "q4_k", in any letter case. Throws a UsageError for another.
TensorType parse_tensor_type(std::string_view name);

// "REGEX=TYPE". Throws a UsageError.
TypeOverride parse_override(std::string_view text);

// A --tensor-type-file: overrides separated by white space. "#" starts a comment.
std::vector<TypeOverride> read_overrides(const Path& path);

// The reverse of parse_override().
std::string format_override(const TypeOverride& given);

// Few overrides that give exactly these tensors these types. llama-quantize takes them too.
std::vector<TypeOverride> overrides_for(std::span<const std::pair<std::string, TensorType>> tensors);

// For each tensor, the type that an option demands. Gives notice of the options that have no or only part effect.
std::vector<std::optional<TensorType>> match_overrides(const ModelFacts& model, const RecipeOptions& options,
                                                       Notices& notices);

}  // namespace togguf::quant
