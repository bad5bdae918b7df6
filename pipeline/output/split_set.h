#pragma once

#include <span>
#include <vector>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

struct SetOutcome {
  std::vector<Path> awaited;  // other parts' files, without which this part's cannot take their names
  uint64_t bytes_read = 0;
};

// Gives the waiting splits of the model `whole` their names, so that those hold the older set, then one that lacks a
// split, then the new set. Among several parts, the last one to finish does it for all. `own` are whole, and made
// from the plan's source.
SetOutcome replace_split_set(const Plan& plan, const Path& whole, std::span<const size_t> own,
                             const StreamOptions& options);

}  // namespace togguf::pipeline
