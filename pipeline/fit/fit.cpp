#include "pipeline/fit/fit.h"

#include <algorithm>

#include "base/text.h"
#include "families/architecture.h"
#include "io/gguf/gguf.h"
#include "pipeline/fit/type_trials.h"
#include "pipeline/plan/prune.h"
#include "quant/codec.h"
#include "quant/recipe/mixes.h"
#include "quant/recipe/overrides.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::pipeline {
namespace {

quant::TypeChoice choice_of(const quant::TensorFacts& tensor, TensorType type) {
  return {type, round_up(byte_size(type, element_count(tensor.shape)), io::kGgufAlignment), 0};
}

// These serve models that were trained or released in them, and older runtimes lack some.
bool is_only_on_request(TensorType type) {
  using enum TensorType;
  return type == Q1_0 || type == Q2_0 || type == NVFP4 || type == F8_E4M3;
}

// The type that the tensor would have without a limit, then every smaller one that it can have.
quant::TypeChoices choices_for(const quant::TensorFacts& tensor, TensorType unlimited) {
  quant::TypeChoices choices = {choice_of(tensor, unlimited)};
  for (const TypeLayout& layout : type_layouts()) {
    const TensorType type = layout.type;
    if (!quant::has_codec(type) || is_only_on_request(type) || row_length(tensor.shape) % layout.block_weights != 0)
      continue;
    if (quant::needs_importance(type) && !tensor.has_importance) continue;
    const quant::TypeChoice choice = choice_of(tensor, type);
    if (choice.bytes < choices.front().bytes) choices.push_back(choice);
  }
  return choices;
}

bool is_free_to_choose(const quant::TensorFacts& tensor, const quant::ModelFacts& model,
                       const quant::RecipeOptions& options) {
  if (!quant::is_quantizable(tensor, model)) return false;
  if (options.leave_output_tensor && quant::role_of(tensor.name) == quant::Role::output) return false;
  const TensorType native = tensor.native_type.value_or(TensorType::BF16);
  if (!model.from_gguf || !is_quantized(native) || native == TensorType::F8_E4M3) return true;
  return options.allow_requantize && quant::has_codec(native);
}

// Tells a caller what would let the model shrink further.
Code why_too_large(const Request& request, const quant::ModelFacts& model) {
  const bool has_quantized = std::ranges::any_of(model.tensors, [](const quant::TensorFacts& tensor) {
    return is_quantized(tensor.native_type.value_or(TensorType::F32));
  });
  if (model.from_gguf && has_quantized && !request.recipe.allow_requantize) {
    return {"too-small-to-copy"};
  }
  return {request.imatrix ? "too-small" : "too-small-without-imatrix"};
}

// The projector's file comes after the model's.
uint64_t model_bytes(const Plan& plan) {
  uint64_t bytes = 0;
  for (const PlannedFile& file : plan.files) bytes += file.whole == plan.files.front().whole ? file.size : 0;
  return bytes;
}

}  // namespace

FittedPlan make_fitted_plan(const Request& request, const Source& source, uint64_t size, const StreamOptions& options) {
  if (request.types.size() != 1 || lower_case(request.types[0]) != "auto" || request.recipe.pure) {
    throw UsageError(Code{"fit-with-type"}, "a size to fit chooses the types itself");
  }
  const Plan unlimited = make_plan(request, source);

  Notices repeated;  // The final plan gives them too.
  families::Model pruned = source.model;
  prune_layers(pruned, request.pruned_layers, repeated);
  std::vector<quant::TensorFacts> facts = tensor_facts(pruned);
  const quant::ModelFacts model = {.metadata = pruned.metadata,
                                   .tensors = facts,
                                   .from_gguf = source.is_gguf,
                                   .exceptions = families::architecture_of(pruned.metadata).mix};
  const auto overridden = quant::match_overrides(model, request.recipe, repeated);

  std::vector<quant::TypeChoices> choices;
  // Each header is padded, by another amount once tensors move to another split.
  uint64_t headers = model_bytes(unlimited) + (unlimited.files.size() - 1) * io::kGgufAlignment;
  for (size_t i = 0; i < facts.size(); ++i) {
    facts[i].has_importance = unlimited.tensors[i].has_importance;
    const TensorType type = unlimited.tensors[i].placements.front().type;
    const bool is_free = !overridden[i] && is_free_to_choose(facts[i], model, request.recipe);
    choices.push_back(is_free ? choices_for(facts[i], type) : quant::TypeChoices{choice_of(facts[i], type)});
    headers -= choices.back().front().bytes;
  }

  uint64_t least = headers;
  for (const quant::TypeChoice& choice : quant::fill_budget(choices, 0)) least += choice.bytes;
  if (size < least) {
    throw Error(why_too_large(request, model), "this model does not fit in {}: it needs at least {} ({} bytes)",
                format_bytes(size), format_bytes(least), least);
  }
  estimate_costs(choices, unlimited, model, options);

  // No tensor is larger than in the unlimited plan, so there are no more splits, and no more headers.
  const std::vector<quant::TypeChoice> chosen = quant::fill_budget(choices, size - headers);
  std::vector<std::pair<std::string, TensorType>> free_types;
  std::vector<std::pair<std::string, TensorType>> all_types;
  for (size_t i = 0; i < facts.size(); ++i) {
    if (choices[i].size() > 1) free_types.emplace_back(facts[i].name, chosen[i].type);
    if (choices[i].size() > 1 || overridden[i]) all_types.emplace_back(facts[i].name, chosen[i].type);
  }
  Request fitted = request;
  std::ranges::move(quant::overrides_for(free_types), std::back_inserter(fitted.recipe.tensor_types));
  return {make_plan(fitted, source), quant::overrides_for(all_types)};
}

}  // namespace togguf::pipeline
