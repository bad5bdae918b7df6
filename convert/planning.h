#pragma once

#include "io/store/output_guard.h"
#include "pipeline/fit/fit.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::convert {

struct ChosenPlan {
  pipeline::Plan plan;
  std::vector<std::string> fitted_rules;  // if there is one size to fit: in its place, these give the same file
  std::vector<pipeline::FittedRecipe> recipes;
};

// With a size to fit, reads a sample of each tensor's rows.
ChosenPlan choose_plan(pipeline::Request request, pipeline::Source source, std::optional<uint64_t> fit,
                       const pipeline::StreamOptions& stream);

// Arranges that each tensor goes to the split of the same number as the one that it came from.
void keep_splits(pipeline::Request& request, pipeline::Source& source);

// Refuses a path that is also one of the plan's inputs or files.
void save_recipe(const Path& path, const std::vector<std::string>& rules, const pipeline::Plan& plan,
                 const io::OutputGuard& guard);
// One for each size, with its name in place of "{type}".
void save_recipes(const Path& path, const std::vector<pipeline::FittedRecipe>& recipes, const pipeline::Plan& plan,
                  const io::OutputGuard& guard);

}  // namespace togguf::convert
