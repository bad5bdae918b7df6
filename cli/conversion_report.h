#pragma once

#include <vector>

#include "cli/part.h"
#include "pipeline/plan/parts.h"
#include "pipeline/run.h"

namespace togguf::cli {

// What `convert` has decided, and after a real run what it did.
struct ConversionOutcome {
  const pipeline::Plan& plan;
  std::vector<pipeline::Share> shares;
  Part part;
  std::optional<uint64_t> planned_memory;
  std::optional<pipeline::RunReport> run;
  std::vector<Path> checksum_lists;
  double seconds = 0;

  const pipeline::Share& share() const { return shares[part.index]; }
};

void print_dry_run(const ConversionOutcome& outcome);
void print_summary(const ConversionOutcome& outcome);
void print_outcome_json(const ConversionOutcome& outcome);

}  // namespace togguf::cli
