#pragma once

#include <set>
#include <span>

#include "pipeline/plan/plan.h"

// What earlier runs left under names that could be taken for this one's. It is named, never removed.
namespace togguf::pipeline {

// Splits of another count, and an unsplit file beside splits.
Notices name_leftover_outputs(const Plan& plan, std::span<const size_t> files);

// Checksum lists that do not describe the files just written. `fresh_lists` are those that this run wrote.
Notices name_stale_checksums(const Plan& plan, std::span<const size_t> files, std::span<const Path> fresh_lists);

// The same two among the `objects` beside the model `whole` in a bucket. Every list among them counts as stale.
Notices name_leftover_objects(const Plan& plan, const Path& whole, const std::set<Path>& objects);
Notices name_stale_lists(const Path& whole, const std::set<Path>& objects);

}  // namespace togguf::pipeline
