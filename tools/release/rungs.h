#pragma once

#include "pipeline/plan/plan.h"
#include "tools/release/record.h"

// Which files a release has.
namespace togguf::tools {

// Those that the options name; perhaps none.
std::vector<RungChoice> chosen_rungs(const ConvertOptions& options, Notices& notices);

// For a model of so many weights, which take so many bits each in the source's own precision.
std::vector<RungChoice> usual_rungs(uint64_t weights, double source_bits, bool has_importance);

// Adds those whose names are not yet taken.
void add_rungs(std::vector<RungChoice>& rungs, const std::vector<RungChoice>& more);

pipeline::Rung planned_rung(const RungChoice& choice);

// Of the models with a quality, marks each that another beats in both size and divergence.
void mark_beaten(std::vector<RecordedModel>& models);

}  // namespace togguf::tools
