#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "quant/recipe/recipe.h"

// What a tensor's name and shape say about the types that it may have.
namespace togguf::quant {

// Routed, shared and dense feed-forward tensors share their roles. Fused QKV counts as value.
enum class Role { embedding, output, query, key, value, attention_output, gate, up, down, other };

Role role_of(std::string_view name);
bool contains_any(std::string_view name, std::span<const std::string_view> parts);

// "blk.7.attn_q.weight" is 7 and ".attn_q.weight".
struct LayerName {
  uint32_t layer;
  std::string_view ending;
};
std::optional<LayerName> split_layer_name(std::string_view name);
std::optional<uint32_t> layer_of(std::string_view name);

// The name once the `pruned` layers, which are all different, are gone and the rest renumbered. None if it goes too.
std::optional<std::string> name_after_pruning(std::string_view name, std::span<const uint32_t> pruned);

// Whether the tensor holds several matrices: experts, or the heads of a latent attention tensor.
bool is_stack(const Shape& shape);
uint64_t matrix_count(const Shape& shape);

// An integer of the model's architecture, such as "block_count"; of a per-layer array, the first.
std::optional<uint32_t> hyperparameter(const Metadata& metadata, std::string_view key);

// The type of a checkpoint's tensor in an unquantized file whose matrices have `precision`.
TensorType float_type_of(const TensorFacts& tensor, TensorType precision, const ModelFacts& model);

// Whether a tensor may be quantized in some architecture: not a norm, a router, a convolution or the like, nor a tensor
// whose type is fixed.
bool is_weight_matrix(const TensorFacts& tensor);
// Whether it may be in this model.
bool is_quantizable(const TensorFacts& tensor, const ModelFacts& model);

bool is_float(TensorType type);

}  // namespace togguf::quant
