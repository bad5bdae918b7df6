#include "base/tensor_type.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace togguf {
namespace {

using enum TensorType;

constexpr auto kLayouts = std::to_array<TypeLayout>({
    {F32, "F32", 1, 4},
    {F16, "F16", 1, 2},
    {BF16, "BF16", 1, 2},
    {Q8_0, "Q8_0", 32, 34},
    {Q6_K, "Q6_K", 256, 210},
    {Q5_1, "Q5_1", 32, 24},
    {Q5_K, "Q5_K", 256, 176},
    {Q5_0, "Q5_0", 32, 22},
    {Q4_1, "Q4_1", 32, 20},
    {Q4_K, "Q4_K", 256, 144},
    {Q4_0, "Q4_0", 32, 18},
    {IQ4_NL, "IQ4_NL", 32, 18},
    {IQ4_XS, "IQ4_XS", 256, 136},
    {MXFP4, "MXFP4", 32, 17},
    {Q3_K, "Q3_K", 256, 110},
    {IQ3_S, "IQ3_S", 256, 110},
    {IQ3_XXS, "IQ3_XXS", 256, 98},
    {Q2_K, "Q2_K", 256, 84},
    {IQ2_S, "IQ2_S", 256, 82},
    {IQ2_XS, "IQ2_XS", 256, 74},
    {IQ2_XXS, "IQ2_XXS", 256, 66},
    {TQ2_0, "TQ2_0", 256, 66},
    {IQ1_M, "IQ1_M", 256, 56},
    {TQ1_0, "TQ1_0", 256, 54},
    {IQ1_S, "IQ1_S", 256, 50},
    {NVFP4, "NVFP4", 64, 36},
    {Q2_0, "Q2_0", 64, 18},
    {Q1_0, "Q1_0", 128, 18},
    {F8_E4M3, "F8_E4M3", 1, 1},
    {I8, "I8", 1, 1},
    {I16, "I16", 1, 2},
    {I32, "I32", 1, 4},
    {I64, "I64", 1, 8},
    {F64, "F64", 1, 8},
});

}  // namespace

std::span<const TypeLayout> type_layouts() { return kLayouts; }

const TypeLayout& layout_of(TensorType type) { return *std::ranges::find(kLayouts, type, &TypeLayout::type); }

bool is_quantized(TensorType type) { return type == F8_E4M3 || layout_of(type).block_weights > 1; }

std::optional<TensorType> tensor_type_from_id(uint32_t id) {
  for (const TypeLayout& layout : kLayouts) {
    if (static_cast<uint32_t>(layout.type) == id) return layout.type;
  }
  return std::nullopt;
}

std::optional<TensorType> tensor_type_from_name(std::string_view name) {
  const std::string upper = upper_case(name);
  for (const TypeLayout& layout : kLayouts) {
    if (layout.name == upper) return layout.type;
  }
  return std::nullopt;
}

}  // namespace togguf
