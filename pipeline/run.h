#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "pipeline/output/courier.h"
#include "pipeline/output/output_names.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

struct RunReport {
  StreamReport stream;
  uint64_t bytes_written = 0;
  uint64_t bytes_resumed = 0;  // found on disk from an earlier run
  // Whole, but still "NAME.partial", because an older set holds the names until other parts finish.
  std::vector<size_t> waiting_files;
  Notices notices;
};

struct ResumeOptions {
  std::chrono::milliseconds journal_interval = std::chrono::seconds(1);
  Receipt unsplit_files = Receipt::dropped;  // without a receipt, a finished file is written again
  Courier* courier = nullptr;                // gets each file once it has its name; the caller waits for it
};

// Writes the plan's files, going on from wherever an earlier run on the same weights stopped. Each appears under its
// name only when whole, and a set of splits replaces an older one as one.
RunReport run_plan(const Plan& plan, const StreamOptions& options);
// The same for some of the files, given by ascending index.
RunReport run_plan(const Plan& plan, std::span<const size_t> files, const StreamOptions& options,
                   const ResumeOptions& resume = {});

// The peak memory that run_plan() will take from a fresh start.
uint64_t planned_memory(const Plan& plan, std::span<const size_t> files, const StreamOptions& options);

}  // namespace togguf::pipeline
