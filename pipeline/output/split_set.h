#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "pipeline/output/earlier_work.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

struct SetOutcome {
  std::vector<Path> awaited;  // other parts' files, without which this part's cannot take their names
  uint64_t bytes_read = 0;
  std::vector<size_t> published;  // of any part
};

using SetWork = std::map<size_t, FoundWork>;  // by index into the plan's files

// A file is to replace one with the same plan id, so that id does not tell the older weights from the new.
bool has_two_versions(const SetWork& work);

// Other parts may have read other copies of the source. Reading all of it again to check them would undo the sharing
// of work, so their plan id is trusted unless there is a reason for doubt.
SetOutcome await_other_parts(const Plan& plan, const SetWork& others, bool two_versions, const StreamOptions& options);

Notice waiting_notice(const std::vector<Path>& awaited);

// Gives the waiting splits of the model `whole` their names, so that those hold the older set, then one that lacks a
// split, then the new set. Among several parts, the last one to finish does it for all. `own` are whole, and made
// from the plan's source. Those in `handed_on` had their names, and may have been moved since.
SetOutcome replace_split_set(const Plan& plan, const Path& whole, std::span<const size_t> own,
                             const std::set<size_t>& handed_on, const StreamOptions& options);

}  // namespace togguf::pipeline
