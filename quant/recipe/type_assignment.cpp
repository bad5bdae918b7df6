#include "quant/recipe/type_assignment.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "quant/recipe/name_list.h"
#include "quant/recipe/overrides.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::quant {
namespace {

enum class ChosenBy { mix, user };

class TypeChooser {
 public:
  TypeChooser(const Mix* mix, TensorType precision, const ModelFacts& model, const RecipeOptions& options)
      : mix_(mix), model_(model), options_(options), precision_(precision) {
    const bool has_scales = mix != nullptr && (mix->base == TensorType::NVFP4 || mix->base == TensorType::F8_E4M3);
    keeps_release_ = has_scales && std::ranges::count(model.tensors, mix->base, &TensorFacts::released_type) > 0;
  }

  std::vector<TensorType> choose(Notices& notices) {
    const auto overrides = match_overrides(model_, options_, notices);
    const auto mixed = mix_ != nullptr ? apply_mix(*mix_, model_) : std::vector<TensorType>();
    std::vector<TensorType> types;
    for (const TensorFacts& tensor : model_.tensors) {
      const size_t index = types.size();
      if (overrides[index]) {
        types.push_back(make_possible(tensor, *overrides[index], ChosenBy::user));
      } else if (const auto kept = kept_type(tensor)) {
        types.push_back(*kept);
        note_if_decoded(tensor, *kept);
      } else {
        types.push_back(make_possible(tensor, options_.pure ? mix_->base : mixed[index], ChosenBy::mix));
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
    if (mix_ == nullptr || left || !is_quantizable(tensor, model_)) return unquantized_type(tensor);

    const bool wants_float = is_float(mix_->base) || keeps_release_;
    if (tensor.native_type == tensor.released_type && wants_to_keep(tensor.released_type)) return tensor.native_type;
    if (tensor.native_type == TensorType::MXFP4) {
      const bool widened = model_.from_gguf && options_.allow_requantize;
      if (mix_->base == TensorType::MXFP4 || (wants_float && !widened)) return tensor.native_type;
    }
    if (model_.from_gguf) return std::nullopt;
    // More bits could not improve on the weights that the checkpoint has.
    if (tensor.native_type == TensorType::Q4_0 && mix_->base == TensorType::Q4_0) return tensor.native_type;
    return wants_float ? std::optional(unquantized_type(tensor)) : std::nullopt;
  }

  // Wider floats could add nothing to FP4. FP8 is kept only on request, since few runtimes have it.
  bool wants_to_keep(std::optional<TensorType> released) const {
    if (!released || mix_ == nullptr) return false;
    if (released == mix_->base) return true;
    if (released == TensorType::F8_E4M3) return false;
    return keeps_release_ || (is_float(mix_->base) && (released == TensorType::MXFP4 || !options_.allow_requantize));
  }

  void note_if_decoded(const TensorFacts& tensor, TensorType type) {
    if (tensor.released_type && wants_to_keep(tensor.released_type) && type != tensor.released_type) {
      decoded_[{*tensor.released_type, type}].push_back(tensor.name);
    }
  }

  TensorType unquantized_type(const TensorFacts& tensor) const {
    if (model_.from_gguf) return tensor.native_type.value_or(TensorType::F32);
    return float_type_of(tensor, precision_, model_);
  }

  // The nearest type to `wanted` that the tensor can have.
  TensorType make_possible(const TensorFacts& tensor, TensorType wanted, ChosenBy chosen_by) {
    const bool is_override = chosen_by == ChosenBy::user;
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
        missing_imatrix_ = fmt::format("{} needs an importance matrix ({} would be {})",
                                       is_override ? name_of(type) : mix_->name, tensor.name, name_of(type));
        if (!options_.allow_missing_imatrix) throw Error(Code{"needs-imatrix"}, "{}", missing_imatrix_);
      }
    }
    check_requantizing(tensor, type);
    if (type == TensorType::NVFP4 || type == TensorType::F8_E4M3) ++unscaled_[type];
    return type;
  }

  bool is_q2_k_s() const { return mix_ != nullptr && mix_->name == "Q2_K_S"; }

  bool lacks_importance(const TensorFacts& tensor, TensorType type, bool is_override) const {
    using enum TensorType;
    if (tensor.has_importance) return false;
    if (const Role role = role_of(tensor.name); role == Role::embedding || role == Role::output) {
      // Calibration leaves these out. llama-quantize gives them any other type all the same, and aborts on these.
      return !is_override && (type == IQ1_S || type == IQ2_XXS || type == IQ2_XS);
    }
    return needs_importance(type) || (type == Q2_K && is_q2_k_s() && !is_override);
  }

  void check_requantizing(const TensorFacts& tensor, TensorType type) {
    const TensorType source = tensor.native_type.value_or(type);
    if (source == type || !is_quantized(source)) return;
    // To llama-quantize, F8_E4M3 is a float type like any other.
    if (model_.from_gguf && !options_.allow_requantize && source != TensorType::F8_E4M3) {
      throw Error(Code{"already-quantized"},
                  "{} is already {}, and making it {} would not recover what that lost; start from the unquantized "
                  "model",
                  tensor.name, name_of(source), name_of(type));
    }
    if (source == TensorType::MXFP4 && is_quantized(type)) ++requantized_mxfp4_;
  }

  void report(Notices& notices) const {
    if (!fallbacks_.empty()) {
      std::vector<std::string> changes;
      changes.reserve(fallbacks_.size());
      for (const auto& [change, count] : fallbacks_) {
        changes.push_back(fmt::format("{} from {} to {}", count, name_of(change.first), name_of(change.second)));
      }
      notices.push_back(
          {"type-fallback", "tensors whose rows are no whole number of blocks fall back: " + join(changes)});
    }
    if (!unfit_overrides_.empty()) {
      notices.push_back({"override-unfit",
                         "the rows of these do not fit the type that you gave them: " + list_names(unfit_overrides_)});
    }
    for (const auto& [type, names] : substitutes_) {
      notices.push_back(
          {"imatrix-fallback", fmt::format("the importance matrix misses these, so they get {}, which needs none: {}",
                                           name_of(type), list_names(names))});
    }
    for (const auto& [change, names] : decoded_) {
      const auto [released, type] = change;
      notices.push_back(
          {"source-decoded",
           fmt::format("llama.cpp could not run these as the checkpoint's {} ({}), so they are decoded to {}{}: {}",
                       name_of(released),
                       released == TensorType::MXFP4 ? "their blocks would be cut"
                       : released == TensorType::NVFP4
                           ? "it needs whole blocks, and applies a second scale only to some matrices"
                           : "it takes one scale for a whole matrix, and only for some",
                       name_of(type), type == TensorType::F32 ? "" : ", which may round them once more",
                       list_names(names))});
    }
    for (const auto& [type, count] : unscaled_) {
      notices.push_back(
          {"unscaled-type", fmt::format("{} tensors are rounded to {} with no scale for the whole tensor, so small "
                                        "weights become 0; the type is meant for checkpoints that were released in it",
                                        count, name_of(type))});
    }
    if (!missing_imatrix_.empty()) notices.push_back({"needs-imatrix", missing_imatrix_});
    if (requantized_mxfp4_ > 0) {
      notices.push_back(
          {"quantized-twice",
           fmt::format("{} MXFP4 tensors are quantized a second time; the type mxfp4_moe keeps them exact",
                       requantized_mxfp4_)});
    }
  }

  const Mix* mix_;
  const ModelFacts& model_;
  const RecipeOptions& options_;
  TensorType precision_;
  bool keeps_release_ = false;  // the mix names the checkpoint's own format, and rounds nothing else to it

  std::map<std::pair<TensorType, TensorType>, size_t> fallbacks_;
  std::vector<std::string> unfit_overrides_;
  std::map<TensorType, std::vector<std::string>> substitutes_;
  std::map<TensorType, size_t> unscaled_;
  std::map<std::pair<TensorType, TensorType>, std::vector<std::string>> decoded_;
  std::string missing_imatrix_;
  size_t requantized_mxfp4_ = 0;
};

}  // namespace

std::vector<TensorType> assign_types(const Mix* mix, TensorType precision, const ModelFacts& model,
                                     const RecipeOptions& options, Notices& notices) {
  return TypeChooser(mix, precision, model, options).choose(notices);
}

}  // namespace togguf::quant
