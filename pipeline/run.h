#pragma once

#include <chrono>
#include <span>

#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

struct RunReport {
  StreamReport stream;
  uint64_t bytes_written = 0;
  uint64_t bytes_resumed = 0;  // found on disk from an earlier run
  Notices notices;
};

// Writes the plan's files, going on from wherever an earlier run of the same plan stopped. Each appears under its name
// only when whole.
RunReport run_plan(const Plan& plan, const StreamOptions& options);
// The same for some of the files, given by ascending index.
RunReport run_plan(const Plan& plan, std::span<const size_t> files, const StreamOptions& options,
                   std::chrono::milliseconds journal_interval = std::chrono::seconds(1));

// The peak memory that run_plan() will take from a fresh start.
uint64_t planned_memory(const Plan& plan, std::span<const size_t> files, const StreamOptions& options);

}  // namespace togguf::pipeline
