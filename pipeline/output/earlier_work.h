#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/output/output_names.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

// What other runs have left of a plan's files, and whether it was made from the same weights.
namespace togguf::pipeline {

enum class Progress {
  none,
  begun,
  waiting,  // whole, but not yet renamed
  named,
};

struct FoundWork {
  Progress progress = Progress::none;
  Journal journal;  // with the planned fingerprint; empty without progress
  bool name_is_taken = false;
  bool name_has_planned_header = false;
  std::string_view why_unusable;  // of work that is there, and does not count
};

// Says nothing yet of the source's bytes. Looks under the output's own name only where receipts are kept.
FoundWork find_work(const Plan& plan, size_t file, Receipt receipt);

// For the plan's source as it is now, with nothing written.
Journal blank_journal(const Plan& plan, size_t file);

struct SourceCheck {
  std::set<size_t> outdated_files;
  uint64_t bytes_read = 0;
};
// Reads the source of all that the journals list, and compares it with their digests.
SourceCheck check_against_source(const Plan& plan, const std::map<size_t, Journal>& journals,
                                 const StreamOptions& options);

InputError changed_meanwhile(const Path& output);
// "a.gguf and 2 more"
std::string first_and_count(const std::vector<Path>& paths);

}  // namespace togguf::pipeline
