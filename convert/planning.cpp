#include "convert/planning.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "convert/side_file.h"
#include "io/gguf/gguf.h"
#include "quant/recipe/overrides.h"
#include "quant/recipe/tensor_roles.h"

namespace togguf::convert {
namespace {

std::vector<std::string> rules_of(const pipeline::FittedRecipe& recipe) {
  std::vector<std::string> rules;
  std::ranges::transform(recipe.rules, std::back_inserter(rules), quant::format_override);
  return rules;
}

}  // namespace

ChosenPlan choose_plan(pipeline::Request request, pipeline::Source source, std::optional<uint64_t> fit,
                       const pipeline::StreamOptions& stream) {
  if (fit) {
    if (request.types != pipeline::Request().types) {
      throw UsageError(Code{"fit-with-type"}, "a size to fit chooses the types itself");
    }
    request.types.clear();
    request.rungs = {pipeline::rung_to_fit({.bytes = *fit})};
  }
  if (std::ranges::none_of(request.rungs, [](const pipeline::Rung& rung) { return rung.fit.has_value(); })) {
    return {pipeline::make_plan(request, std::move(source))};
  }
  pipeline::FittedPlan fitted = pipeline::make_fitted_plan(request, source, stream);
  ChosenPlan chosen = {.plan = std::move(fitted.plan), .recipes = std::move(fitted.recipes)};
  if (chosen.recipes.size() == 1) chosen.fitted_rules = rules_of(chosen.recipes[0]);
  return chosen;
}

void keep_splits(pipeline::Request& request, pipeline::Source& source) {
  if (!source.is_gguf) throw UsageError(Code{"keep-split-needs-gguf"}, "a checkpoint has no splits to keep");
  const std::vector<io::GgufFile> files = io::read_gguf_splits(source.path);
  std::map<std::string_view, size_t> file_of_tensor;
  for (size_t index = 0; index < files.size(); ++index) {
    uint64_t& count = request.splits.tensor_counts.emplace_back(0);
    for (const io::GgufTensor& tensor : files[index].tensors) {
      file_of_tensor[tensor.name] = index;
      if (quant::name_after_pruning(tensor.name, request.pruned_layers)) ++count;
    }
  }
  std::ranges::stable_sort(source.model.tensors, {},
                           [&](const families::ModelTensor& tensor) { return file_of_tensor.at(tensor.name); });

  if (request.output.extension() != ".gguf") request.output += ".gguf";
  // llama-quantize numbers even a single file.
  if (files.size() == 1) request.output = io::split_path(request.output, 0, 1);
}

void save_recipe(const Path& path, const std::vector<std::string>& rules, const pipeline::Plan& plan,
                 const io::OutputGuard& guard) {
  const auto is_recipe_file = [&](const Path& other) {
    return weakly_canonical(absolute(other)) == weakly_canonical(absolute(path));
  };
  if (std::ranges::any_of(plan.inputs, [&](const auto& input) { return is_recipe_file(input->path); }) ||
      std::ranges::any_of(plan.files, is_recipe_file, &pipeline::PlannedFile::path)) {
    throw UsageError(Code{"output-is-input"}, "the recipe {} is also an input or an output", path.string());
  }
  std::string text;
  for (const std::string& rule : rules) text += rule + "\n";
  SideFile{.path = path, .own_start = "^"}.write(text, guard);
}

void save_recipes(const Path& path, const std::vector<pipeline::FittedRecipe>& recipes, const pipeline::Plan& plan,
                  const io::OutputGuard& guard) {
  if (recipes.size() > 1 && path.string().find("{type}") == std::string::npos) {
    throw UsageError("the recipes of several sizes need {} in their name", "{type}");
  }
  for (const pipeline::FittedRecipe& recipe : recipes) {
    save_recipe(replace_all(path.string(), "{type}", recipe.name), rules_of(recipe), plan, guard);
  }
}

}  // namespace togguf::convert
