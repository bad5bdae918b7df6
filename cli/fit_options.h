#pragma once

#include <optional>

#include "cli/command_line.h"
#include "pipeline/plan/planner.h"
#include "pipeline/stream/stream.h"

namespace togguf::cli {

struct FitOptions {
  std::optional<uint64_t> size;
  std::optional<Path> recipe_file;
};

// --fit and --save-recipe
void add_fit_options(CommandLine& line, FitOptions& fit);

// Prints and saves the recipe, and keeps it off standard output under `json`. Empty without --fit.
pipeline::Planner fitting_planner(const FitOptions& fit, const pipeline::StreamOptions& stream, bool json);

}  // namespace togguf::cli
