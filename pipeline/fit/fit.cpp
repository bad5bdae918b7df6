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

// What all sizes choose from.
struct Menu {
  std::vector<std::string> names;
  std::vector<quant::TypeChoices> choices;
  std::vector<bool> overridden;
  uint64_t headers = 0;
  uint64_t weights = 0;

  // Bits a weight leave out the headers, as in the report.
  uint64_t bytes_of(const SizeLimit& size) const {
    if (size.bytes > 0) return size.bytes;
    return headers + static_cast<uint64_t>(size.bits_per_weight * static_cast<double>(weights) / 8);
  }
};

void require_room(const Menu& menu, const Request& request, const quant::ModelFacts& model) {
  uint64_t least = menu.headers;
  for (const quant::TypeChoice& choice : quant::fill_budget(menu.choices, 0)) least += choice.bytes;
  for (const Rung& rung : request.rungs) {
    if (!rung.fit || menu.bytes_of(*rung.fit) >= least) continue;
    throw Error(why_too_large(request, model), "this model does not fit in {}: it needs at least {} ({} bytes)",
                format_bytes(menu.bytes_of(*rung.fit)), format_bytes(least), least);
  }
}

Menu make_menu(const Request& request, const Source& source, const StreamOptions& options) {
  Request alone = request;
  alone.types = {"auto"};
  alone.rungs.clear();
  const Plan unlimited = make_plan(alone, source);

  Notices repeated;  // The final plan gives them too.
  families::Model pruned = source.model;
  prune_layers(pruned, request.pruned_layers, repeated);
  std::vector<quant::TensorFacts> facts = tensor_facts(pruned);
  const quant::ModelFacts model = {.metadata = pruned.metadata,
                                   .tensors = facts,
                                   .from_gguf = source.is_gguf,
                                   .exceptions = families::architecture_of(pruned.metadata).mix};
  const auto overridden = quant::match_overrides(model, request.recipe, repeated);

  // Each header is padded, by another amount once tensors move to another split.
  Menu menu = {.headers = model_bytes(unlimited) + (unlimited.files.size() - 1) * io::kGgufAlignment};
  for (size_t i = 0; i < facts.size(); ++i) {
    facts[i].has_importance = unlimited.tensors[i].has_importance;
    const TensorType type = unlimited.tensors[i].placements.front().type;
    const bool is_free = !overridden[i] && is_free_to_choose(facts[i], model, request.recipe);
    menu.names.push_back(facts[i].name);
    menu.choices.push_back(is_free ? choices_for(facts[i], type) : quant::TypeChoices{choice_of(facts[i], type)});
    menu.overridden.push_back(overridden[i].has_value());
    menu.headers -= menu.choices.back().front().bytes;
    menu.weights += element_count(facts[i].shape);
  }
  require_room(menu, request, model);
  estimate_costs(menu.choices, unlimited, model, options);
  return menu;
}

// Gives the rung its rules.
FittedRecipe fit_rung(const Menu& menu, Rung& rung) {
  // No tensor is larger than in the unlimited plan, so there are no more splits, and no more headers.
  const std::vector<quant::TypeChoice> chosen =
      quant::fill_budget(menu.choices, menu.bytes_of(*rung.fit) - menu.headers);
  std::vector<std::pair<std::string, TensorType>> free_types;
  std::vector<std::pair<std::string, TensorType>> all_types;
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (menu.choices[i].size() > 1) free_types.emplace_back(menu.names[i], chosen[i].type);
    if (menu.choices[i].size() > 1 || menu.overridden[i]) all_types.emplace_back(menu.names[i], chosen[i].type);
  }
  rung.tensor_types = quant::overrides_for(free_types);
  return {rung.name, quant::overrides_for(all_types)};
}

// Exactly, so that two sizes never share a name.
std::string spell_bytes(uint64_t bytes) {
  for (const auto& [unit, letter] : {std::pair<uint64_t, char>{1'000'000'000, 'G'}, {1'000'000, 'M'}, {1000, 'K'}}) {
    if (bytes >= unit && bytes % (unit / 100) == 0) {
      return fmt::format("{}{}", static_cast<double>(bytes) / static_cast<double>(unit), letter);
    }
  }
  return std::to_string(bytes);
}

}  // namespace

Rung rung_to_fit(SizeLimit size) {
  constexpr double kMostBits = 32;
  if ((size.bytes > 0) == (size.bits_per_weight != 0) ||
      !(0 <= size.bits_per_weight && size.bits_per_weight <= kMostBits)) {
    throw UsageError("a size to fit is some bytes, or up to {} bits a weight", kMostBits);
  }
  return {.name = "FIT-" + (size.bytes > 0 ? spell_bytes(size.bytes) : fmt::format("{}BPW", size.bits_per_weight)),
          .fit = size};
}

FittedPlan make_fitted_plan(const Request& request, const Source& source, const StreamOptions& options) {
  if (request.recipe.pure) throw UsageError(Code{"fit-with-type"}, "a size to fit chooses the types itself");
  const Menu menu = make_menu(request, source, options);
  Request fitted = request;
  std::vector<FittedRecipe> recipes;
  for (Rung& rung : fitted.rungs) {
    if (rung.fit) recipes.push_back(fit_rung(menu, rung));
  }
  return {make_plan(fitted, source), std::move(recipes)};
}

}  // namespace togguf::pipeline
