#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace togguf {

// How a GGUF file stores a tensor. The numbers are the format's.
// clang-format off
enum class TensorType : uint32_t {
  F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8,
  Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13, Q6_K = 14,
  IQ2_XXS = 16, IQ2_XS = 17, IQ3_XXS = 18, IQ1_S = 19, IQ4_NL = 20, IQ3_S = 21, IQ2_S = 22, IQ4_XS = 23,
  I8 = 24, I16 = 25, I32 = 26, I64 = 27, F64 = 28,
  IQ1_M = 29, BF16 = 30, TQ1_0 = 34, TQ2_0 = 35, MXFP4 = 39, NVFP4 = 40, Q1_0 = 41, Q2_0 = 42, F8_E4M3 = 43,
};
// clang-format on

struct TypeLayout {
  TensorType type;
  std::string_view name;
  uint32_t block_weights;
  uint32_t block_bytes;
};

std::span<const TypeLayout> type_layouts();
const TypeLayout& layout_of(TensorType type);

std::optional<TensorType> tensor_type_from_id(uint32_t id);
// In any letter case.
std::optional<TensorType> tensor_type_from_name(std::string_view name);

inline std::string_view name_of(TensorType type) { return layout_of(type).name; }
// Whether the type rounds weights to 8 bits or fewer: every type with blocks, and F8_E4M3.
bool is_quantized(TensorType type);

// `weights` is a whole number of blocks.
inline uint64_t byte_size(TensorType type, uint64_t weights) {
  const TypeLayout& layout = layout_of(type);
  return weights / layout.block_weights * layout.block_bytes;
}

}  // namespace togguf
