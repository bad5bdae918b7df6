#include "cli/fit_options.h"

#include <memory>
#include <optional>

#include "cli/terminal.h"
#include "io/file.h"
#include "pipeline/fit.h"
#include "quant/overrides.h"

namespace togguf::cli {
namespace {

struct FitArguments {
  std::optional<uint64_t> size;
  std::optional<Path> recipe_file;
};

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
  io::replace_file(path, text);
}

pipeline::Plan plan_to_fit(const FitArguments& fit, const ConvertOptions& options, const pipeline::Source& source) {
  pipeline::FittedPlan fitted =
      pipeline::make_fitted_plan(options.request, source, fit.size.value_or(0), options.stream);
  if (fit.recipe_file) save_recipe(*fit.recipe_file, fitted);
  for (const quant::TypeOverride& item : fitted.recipe) {
    (options.json ? print_status : print_line)(quant::format_override(item));
  }
  return std::move(fitted.plan);
}

}  // namespace

void add_fit_options(CommandLine& line, ConvertOptions& options) {
  const auto fit = std::make_shared<FitArguments>();
  line.optional("--fit", "SIZE", "In place of --type: choose each tensor's type to fill SIZE, such as 180G",
                [fit, &options](const std::string& text) {
                  fit->size = parse_file_size(text);
                  options.planner = [fit](const ConvertOptions& parsed, const pipeline::Source& source) {
                    return plan_to_fit(*fit, parsed, source);
                  };
                });
  line.optional("--save-recipe", "FILE", "Save what --fit chose, for --tensor-type-file",
                [fit](const std::string& path) {
                  if (!fit->size) throw UsageError("needs --fit");
                  fit->recipe_file = path;
                });
}

}  // namespace togguf::cli
