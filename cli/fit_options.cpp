#include "cli/fit_options.h"

#include <algorithm>

#include "cli/side_file.h"
#include "cli/terminal.h"
#include "pipeline/fit/fit.h"
#include "quant/recipe/overrides.h"

namespace togguf::cli {
namespace {

void save_recipe(const Path& path, const pipeline::FittedPlan& fitted) {
  const auto is_recipe_file = [&](const Path& other) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(other)) ==
           std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  };
  if (std::ranges::any_of(fitted.plan.inputs, [&](const auto& input) { return is_recipe_file(input->path); }) ||
      std::ranges::any_of(fitted.plan.files, is_recipe_file, &pipeline::PlannedFile::path)) {
    throw UsageError("--save-recipe {} is also an input or an output", path.string());
  }
  std::string text;
  for (const quant::TypeOverride& item : fitted.recipe) text += quant::format_override(item) + "\n";
  SideFile(path, fitted.plan.source, "^").write(text);
}

}  // namespace

void add_fit_options(CommandLine& line, FitOptions& fit) {
  line.optional("--fit", "SIZE", "In place of --type: choose each tensor's type to fill SIZE, such as 180G",
                store(fit.size, parse_file_size));
  line.optional("--save-recipe", "FILE", "Save what --fit chose, for --tensor-type-file",
                [&fit](const std::string& path) {
                  if (!fit.size) throw UsageError("needs --fit");
                  fit.recipe_file = path;
                });
}

pipeline::Planner fitting_planner(const FitOptions& fit, const pipeline::StreamOptions& stream, bool json) {
  if (!fit.size) return {};
  return [size = *fit.size, file = fit.recipe_file, stream, json](const pipeline::Request& request,
                                                                  const pipeline::Source& source) {
    pipeline::FittedPlan fitted = pipeline::make_fitted_plan(request, source, size, stream);
    if (file) save_recipe(*file, fitted);
    for (const quant::TypeOverride& item : fitted.recipe) {
      (json ? print_status : print_line)(quant::format_override(item));
    }
    return std::move(fitted.plan);
  };
}

}  // namespace togguf::cli
