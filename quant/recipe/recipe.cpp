#include "quant/recipe/recipe.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "quant/recipe/mixes.h"
#include "quant/recipe/tensor_roles.h"
#include "quant/recipe/type_assignment.h"

namespace togguf::quant {
namespace {

constexpr std::pair<std::string_view, std::string_view> kMixAliases[] = {
    {"Q3_K", "Q3_K_M"}, {"Q4_K", "Q4_K_M"}, {"Q5_K", "Q5_K_M"}};

// Null for auto and copy.
const Mix* find_mix(std::string_view file_type) {
  std::string name = upper_case(file_type);
  if (name == "AUTO" || name == "COPY") return nullptr;
  for (const auto& [alias, meaning] : kMixAliases) {
    if (name == alias) name = meaning;
  }
  const auto found = std::ranges::find(mixes(), name, &Mix::name);
  if (found == mixes().end())
    throw UsageError("there is no type '{}'; choose from {}", file_type, join(file_type_names()));
  return &*found;
}

using WeightsByType = std::map<TensorType, uint64_t>;

TensorType commonest_of(const WeightsByType& weights) {
  const auto most = std::ranges::max_element(weights, {}, &WeightsByType::value_type::second);
  return most == weights.end() ? TensorType::BF16 : most->first;
}

bool is_fp4(TensorType type) { return type == TensorType::MXFP4 || type == TensorType::NVFP4; }

// The native type that most weights have. BF16 stands for FP8 and packed integers.
TensorType commonest_type(const ModelFacts& model) {
  WeightsByType weights;
  for (const TensorFacts& tensor : model.tensors) {
    if (!is_weight_matrix(tensor)) continue;
    const TensorType type = tensor.native_type.value_or(TensorType::BF16);
    if (model.from_gguf || is_float(type)) {
      weights[type] += element_count(tensor.shape);
    } else if (!is_fp4(type)) {
      weights[type == TensorType::F64 ? TensorType::F32 : TensorType::BF16] += element_count(tensor.shape);
    }
  }
  return commonest_of(weights);
}

const Mix& plain_mix_of(TensorType type) {
  const auto found = std::ranges::find(mixes(), type, &Mix::base);
  return found == mixes().end() ? mixes().front() : *found;
}

std::optional<uint32_t> stated_number(const Metadata& metadata) {
  constexpr double kLargestFileType = 1 << 20;
  const double stated = metadata.number("general.file_type").value_or(-1);
  return stated >= 0 && stated < kLargestFileType ? std::optional(static_cast<uint32_t>(stated)) : std::nullopt;
}

Recipe copy_recipe(std::string_view file_type, const ModelFacts& model, const RecipeOptions& options,
                   Notices& notices) {
  const uint32_t number = stated_number(model.metadata).value_or(plain_mix_of(commonest_type(model)).file_type);
  const std::string_view name = upper_case(file_type) == "AUTO" ? file_type_name(number).value_or("COPY") : "COPY";
  return {std::string(name), number, assign_types(nullptr, TensorType::F32, model, options, notices)};
}

// Without a mix, the source's precision.
Recipe mixed_recipe(const Mix* asked, const ModelFacts& model, const RecipeOptions& options, Notices& notices) {
  const Mix& mix = asked != nullptr ? *asked : plain_mix_of(commonest_type(model));
  const TensorType precision = is_float(mix.base) ? mix.base : commonest_type(model);
  Recipe recipe{std::string(mix.name), mix.file_type, assign_types(&mix, precision, model, options, notices)};

  WeightsByType kept;
  for (size_t i = 0; i < recipe.types.size(); ++i) {
    const TensorType type = recipe.types[i];
    if (is_fp4(type) && type == model.tensors[i].native_type) kept[type] += element_count(model.tensors[i].shape);
  }
  // What could not stay FP8 or NVFP4 is decoded, and that may be everything.
  const bool is_decoded = (mix.base == TensorType::NVFP4 || mix.base == TensorType::F8_E4M3) &&
                          std::ranges::count(recipe.types, mix.base) == 0;
  if (is_decoded || (is_float(mix.base) && !kept.empty())) {
    const Mix& held = plain_mix_of(kept.empty() ? precision : commonest_of(kept));
    recipe.file_type = held.file_type;
    if (asked == nullptr) recipe.name = held.name;
  }
  return recipe;
}

// Where overrides quantize most weights, as those of --fit do, the source's precision would be a misleading name.
void name_after_overrides(Recipe& recipe, const ModelFacts& model) {
  WeightsByType weights;
  uint64_t quantized_here = 0;
  uint64_t others = 0;
  for (size_t i = 0; i < recipe.types.size(); ++i) {
    const TensorType type = recipe.types[i];
    const uint64_t count = element_count(model.tensors[i].shape);
    weights[type] += count;
    const bool auto_keeps_it = type == model.tensors[i].native_type && (model.from_gguf || is_fp4(type));
    (is_quantized(type) && !auto_keeps_it ? quantized_here : others) += count;
  }
  if (quantized_here <= others) return;
  const Mix& nearest = plain_mix_of(commonest_of(weights));
  recipe.name = nearest.name;
  recipe.file_type = nearest.file_type;
}

// Quantizing again loses more, so it is worth doing only for a smaller file.
void notice_growth(const Recipe& recipe, const ModelFacts& model, Notices& notices) {
  double weights = 0;
  double bits_before = 0;
  double bits_after = 0;
  for (size_t i = 0; i < recipe.types.size(); ++i) {
    const TensorFacts& tensor = model.tensors[i];
    const TensorType type = recipe.types[i];
    if (!tensor.packed_bits || !is_quantized(type) || type == tensor.native_type) continue;
    const uint64_t count = element_count(tensor.shape);
    weights += static_cast<double>(count);
    bits_before += static_cast<double>(count) * *tensor.packed_bits;
    bits_after += 8 * static_cast<double>(byte_size(type, count));
  }
  if (bits_after <= bits_before) return;
  notices.push_back({"lossy-and-larger",
                     fmt::format("{} is both lossy and larger than the source: it rounds weights that are stored in "
                                 "{:.2f} bits again, to {:.2f} bits",
                                 recipe.name, bits_before / weights, bits_after / weights)});
}

}  // namespace

std::vector<std::string> file_type_names() {
  std::vector<std::string> names = {"auto", "copy"};
  for (const Mix& mix : mixes()) names.push_back(lower_case(mix.name));
  for (const auto& alias : kMixAliases) names.push_back(lower_case(alias.first));
  return names;
}

std::optional<std::string_view> file_type_name(uint32_t file_type) {
  const auto found = std::ranges::find(mixes(), file_type, &Mix::file_type);
  return found == mixes().end() ? std::nullopt : std::optional(found->name);
}

std::optional<std::string_view> stated_file_type(const Metadata& metadata) {
  const std::optional<uint32_t> number = stated_number(metadata);
  return number ? file_type_name(*number) : std::nullopt;
}

std::string_view shortest_name(std::string_view name) {
  const auto* alias = std::ranges::find(kMixAliases, name, [](const auto& item) { return item.second; });
  return alias == std::end(kMixAliases) ? name : alias->first;
}

Recipe choose_types(std::string_view file_type, const ModelFacts& model, const RecipeOptions& options,
                    Notices& notices) {
  const Mix* asked = find_mix(file_type);
  Recipe recipe = asked == nullptr && model.from_gguf ? copy_recipe(file_type, model, options, notices)
                                                      : mixed_recipe(asked, model, options, notices);
  if (upper_case(file_type) == "AUTO") {
    name_after_overrides(recipe, model);
    if (model.has_imatrix && std::ranges::none_of(recipe.types, is_quantized)) {
      notices.push_back({"imatrix-unused", "nothing is quantized, so the importance matrix has no effect"});
    }
  }
  notice_growth(recipe, model, notices);
  if (recipe.name.starts_with("TQ") || recipe.name == "Q2_0") {
    notices.push_back({"ternary-type", recipe.name + " ruins any model that was not trained with ternary weights"});
  } else if (recipe.name == "Q1_0") {
    notices.push_back({"binary-type", "Q1_0 ruins any model that was not trained with one-bit weights"});
  }
  return recipe;
}

}  // namespace togguf::quant
