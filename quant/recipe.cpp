#include "quant/recipe.h"

#include <algorithm>
#include <map>
#include <utility>

#include "io/text.h"
#include "quant/mixes.h"
#include "quant/name_list.h"
#include "quant/overrides.h"
#include "quant/tensor_roles.h"

namespace togguf::quant {
namespace {

constexpr std::pair<std::string_view, std::string_view> kMixAliases[] = {
    {"Q3_K", "Q3_K_M"}, {"Q4_K", "Q4_K_M"}, {"Q5_K", "Q5_K_M"}};

// Files that togguf can name and copy, but not make.
constexpr std::pair<uint32_t, std::string_view> kForeignFileTypes[] = {{39, "NVFP4"}, {40, "Q1_0"}};

// Null for auto and copy.
const Mix* find_mix(std::string_view file_type) {
  std::string name = upper_case(file_type);
  if (name == "AUTO" || name == "COPY") return nullptr;
  for (const auto& [alias, meaning] : kMixAliases) {
    if (name == alias) name = meaning;
  }
  const auto found = std::ranges::find(mixes(), name, &Mix::name);
  if (found == mixes().end())
    throw UsageError("unknown --type '{}'; choose from {}", file_type, join(file_type_names()));
  return &*found;
}

// The native type that most weights have. BF16 stands for FP8 and packed integers.
TensorType commonest_type(const ModelFacts& model) {
  std::map<TensorType, uint64_t> weights;
  for (const TensorFacts& tensor : model.tensors) {
    if (!is_quantizable(tensor, false)) continue;
    const TensorType type = tensor.native_type.value_or(TensorType::BF16);
    if (model.from_gguf || is_float(type)) {
      weights[type] += element_count(tensor.shape);
    } else if (type != TensorType::MXFP4) {
      weights[type == TensorType::F64 ? TensorType::F32 : TensorType::BF16] += element_count(tensor.shape);
    }
  }
  const auto most = std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
  return most == weights.end() ? TensorType::BF16 : most->first;
}

const Mix& plain_mix_of(TensorType type) {
  const auto found = std::ranges::find(mixes(), type, &Mix::base);
  return found == mixes().end() ? mixes().front() : *found;
}

// Decides each tensor's type for one mix, or for none, which keeps a GGUF's types.
class TypeChooser {
 public:
  TypeChooser(const Mix* mix, const ModelFacts& model, const RecipeOptions& options)
      : mix_(mix),
        model_(model),
        options_(options),
        precision_(mix != nullptr && is_float(mix->base) ? mix->base : commonest_type(model)) {}

  std::vector<TensorType> choose(Notices& notices) {
    const auto overrides = match_overrides(model_, options_, notices);
    const auto mixed = mix_ != nullptr ? apply_mix(*mix_, model_) : std::vector<TensorType>();
    std::vector<TensorType> types;
    for (const TensorFacts& tensor : model_.tensors) {
      const size_t index = types.size();
      if (overrides[index]) {
        types.push_back(make_possible(tensor, *overrides[index], true));
      } else if (const auto kept = kept_type(tensor)) {
        types.push_back(*kept);
      } else {
        types.push_back(make_possible(tensor, options_.pure ? mix_->base : mixed[index], false));
      }
    }
    report(notices);
    return types;
  }

 private:
  // The type of a tensor to which the mix does not apply.
  std::optional<TensorType> kept_type(const TensorFacts& tensor) const {
    if (tensor.fixed_type) return tensor.fixed_type;
    const bool left = options_.leave_output_tensor && role_of(tensor.name) == Role::output;
    if (mix_ == nullptr || left || !is_quantizable(tensor, model_.from_gguf)) return unquantized_type(tensor);

    const bool wants_float = is_float(mix_->base);
    if (tensor.native_type == TensorType::MXFP4) {
      const bool widened = model_.from_gguf && options_.allow_requantize;
      if (mix_->base == TensorType::MXFP4 || (wants_float && !widened)) return tensor.native_type;
    }
    if (model_.from_gguf) return std::nullopt;
    // More bits could not improve on the weights that the checkpoint has.
    if (tensor.native_type == TensorType::Q4_0 && mix_->base == TensorType::Q4_0) return tensor.native_type;
    return wants_float ? std::optional(unquantized_type(tensor)) : std::nullopt;
  }

  TensorType unquantized_type(const TensorFacts& tensor) const {
    if (model_.from_gguf) return tensor.native_type.value_or(TensorType::F32);
    return float_type_of(tensor, precision_, model_.metadata);
  }

  // The nearest type to `wanted` that the tensor can have.
  TensorType make_possible(const TensorFacts& tensor, TensorType wanted, bool is_override) {
    TensorType type = fitting_type(wanted, row_length(tensor.shape));
    if (type != wanted) {
      ++fallbacks_[{wanted, type}];
      if (is_override) unfit_overrides_.push_back(tensor.name);
    }
    if (type == tensor.native_type) return type;

    if (lacks_importance(tensor, type, is_override)) {
      if (model_.has_imatrix) {
        type = type == TensorType::IQ3_XXS ? TensorType::IQ3_S : is_q2_k_s() ? TensorType::Q3_K : TensorType::Q2_K;
        substitutes_[type].push_back(tensor.name);
      } else if (missing_imatrix_.empty()) {
        missing_imatrix_ = fmt::format(
            "{} needs an importance matrix ({} would be {}); make one with llama-imatrix and pass it with --imatrix",
            is_override ? name_of(type) : mix_->name, tensor.name, name_of(type));
        if (!options_.dry_run) throw Error("{}", missing_imatrix_);
      }
    }
    check_requantizing(tensor, type);
    return type;
  }

  bool is_q2_k_s() const { return mix_ != nullptr && mix_->name == "Q2_K_S"; }

  bool lacks_importance(const TensorFacts& tensor, TensorType type, bool is_override) const {
    const Role role = role_of(tensor.name);
    if (tensor.has_importance || role == Role::embedding || role == Role::output) return false;
    return needs_importance(type) || (type == TensorType::Q2_K && is_q2_k_s() && !is_override);
  }

  void check_requantizing(const TensorFacts& tensor, TensorType type) {
    const TensorType source = tensor.native_type.value_or(type);
    if (source == type || !is_quantized(source)) return;
    if (model_.from_gguf && !options_.allow_requantize) {
      throw Error(
          "{} is already {}, and making it {} would not recover what that lost; start from the unquantized "
          "model, or pass --allow-requantize",
          tensor.name, name_of(source), name_of(type));
    }
    if (source == TensorType::MXFP4 && is_quantized(type)) ++requantized_mxfp4_;
  }

  void report(Notices& notices) const {
    if (!fallbacks_.empty()) {
      std::vector<std::string> changes;
      for (const auto& [change, count] : fallbacks_) {
        changes.push_back(fmt::format("{} from {} to {}", count, name_of(change.first), name_of(change.second)));
      }
      notices.push_back("tensors whose rows are no whole number of blocks fall back: " + join(changes));
    }
    if (!unfit_overrides_.empty()) {
      notices.push_back("the rows of these do not fit the type that you gave them: " + list_names(unfit_overrides_));
    }
    for (const auto& [type, names] : substitutes_) {
      notices.push_back(fmt::format("the importance matrix misses these, so they get {}, which needs none: {}",
                                    name_of(type), list_names(names)));
    }
    if (!missing_imatrix_.empty()) notices.push_back(missing_imatrix_);
    if (requantized_mxfp4_ > 0) {
      notices.push_back(fmt::format("{} MXFP4 tensors are quantized a second time; --type mxfp4_moe keeps them exact",
                                    requantized_mxfp4_));
    }
  }

  const Mix* mix_;
  const ModelFacts& model_;
  const RecipeOptions& options_;
  TensorType precision_;

  std::map<std::pair<TensorType, TensorType>, size_t> fallbacks_;
  std::vector<std::string> unfit_overrides_;
  std::map<TensorType, std::vector<std::string>> substitutes_;
  std::string missing_imatrix_;
  size_t requantized_mxfp4_ = 0;
};

Recipe copy_recipe(std::string_view file_type, const ModelFacts& model, const RecipeOptions& options,
                   Notices& notices) {
  constexpr double kLargestFileType = 1 << 20;
  const double stated = model.metadata.number("general.file_type").value_or(-1);
  const uint32_t number = stated >= 0 && stated < kLargestFileType ? static_cast<uint32_t>(stated)
                                                                   : plain_mix_of(commonest_type(model)).file_type;
  const std::string_view name = upper_case(file_type) == "AUTO" ? file_type_name(number).value_or("COPY") : "COPY";
  return {std::string(name), number, TypeChooser(nullptr, model, options).choose(notices)};
}

}  // namespace

std::vector<std::string> file_type_names() {
  std::vector<std::string> names = {"auto", "copy"};
  for (const Mix& mix : mixes()) names.push_back(lower_case(mix.name));
  for (const auto& alias : kMixAliases) names.push_back(lower_case(alias.first));
  return names;
}

std::optional<std::string_view> file_type_name(uint32_t file_type) {
  for (const auto& [number, name] : kForeignFileTypes) {
    if (number == file_type) return name;
  }
  const auto found = std::ranges::find(mixes(), file_type, &Mix::file_type);
  return found == mixes().end() ? std::nullopt : std::optional(found->name);
}

std::string projector_file_type(std::string_view file_type) {
  const Mix* mix = find_mix(file_type);
  return mix != nullptr && (is_float(mix->base) || mix->base == TensorType::Q8_0) ? std::string(mix->name) : "auto";
}

Recipe choose_types(std::string_view file_type, const ModelFacts& model, const RecipeOptions& options,
                    Notices& notices) {
  const Mix* asked = find_mix(file_type);
  if (asked == nullptr && model.from_gguf) return copy_recipe(file_type, model, options, notices);

  const Mix& mix = asked != nullptr ? *asked : plain_mix_of(commonest_type(model));
  Recipe recipe{std::string(mix.name), mix.file_type, TypeChooser(&mix, model, options).choose(notices)};

  bool keeps_mxfp4 = false;
  for (size_t i = 0; i < recipe.types.size(); ++i) {
    keeps_mxfp4 |= recipe.types[i] == TensorType::MXFP4 && model.tensors[i].native_type == TensorType::MXFP4;
  }
  if (keeps_mxfp4 && is_float(mix.base)) {
    const Mix& mxfp4 = plain_mix_of(TensorType::MXFP4);
    recipe.file_type = mxfp4.file_type;
    if (asked == nullptr) recipe.name = mxfp4.name;
  }
  return recipe;
}

}  // namespace togguf::quant
