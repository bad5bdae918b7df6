#include "pipeline/output/split_set.h"

#include <algorithm>
#include <map>

#include "io/os/lock.h"
#include "pipeline/output/earlier_work.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {
namespace {

// The first name goes before any other changes, and comes back last.
std::vector<size_t> publish_waiting(const Plan& plan, const SetWork& work) {
  std::vector<size_t> waiting;
  for (const auto& [file, found] : work) {
    if (found.progress == Progress::waiting) waiting.push_back(file);
  }
  if (waiting.size() > 1) {
    io::remove_file(plan.files[waiting[0]].path);
    io::sync_folder(io::folder_of(plan.files[waiting[0]].path));
  }
  for (size_t index = waiting.size(); index-- > 0;) OutputNames(plan.files[waiting[index]].path).publish(Receipt::kept);
  return waiting;
}

bool looks_whole(const FoundWork& found) {
  return found.progress == Progress::none ? found.name_has_planned_header : found.progress != Progress::begun;
}

}  // namespace

bool has_two_versions(const SetWork& work) {
  return std::ranges::any_of(work, [](const auto& entry) {
    return entry.second.progress == Progress::waiting && entry.second.name_has_planned_header;
  });
}

SetOutcome await_other_parts(const Plan& plan, const SetWork& others, bool two_versions, const StreamOptions& options) {
  SetOutcome outcome;
  std::map<size_t, Journal> doubtful;
  for (const auto& [file, found] : others) {
    if (!looks_whole(found) || (found.progress == Progress::none && two_versions)) {
      outcome.awaited.push_back(plan.files[file].path);
    } else if (found.progress != Progress::none && found.journal.stamp != source_stamp(plan, file).text) {
      const bool may_be_older = two_versions && found.progress == Progress::named;
      if (may_be_older || found.journal.place == source_place(plan)) doubtful[file] = found.journal;
    }
  }
  if (!outcome.awaited.empty()) return outcome;
  const SourceCheck check = check_against_source(plan, doubtful, options);
  for (const size_t file : check.outdated_files) outcome.awaited.push_back(plan.files[file].path);
  outcome.bytes_read = check.bytes_read;
  return outcome;
}

Notice waiting_notice(const std::vector<Path>& awaited) {
  return {"splits-waiting",
          fmt::format("this part's splits wait as *.partial, so as not to mix with an earlier run's; they take their "
                      "names once the other parts have made {}",
                      first_and_count(awaited))};
}

SetOutcome replace_split_set(const Plan& plan, const Path& whole, std::span<const size_t> own,
                             const std::set<size_t>& handed_on, const StreamOptions& options) {
  const io::Lock lock(whole.string() + ".splits", [&] { options.throw_if_stopped(); });
  SetWork all;
  SetWork mine;
  SetWork others;
  for (size_t file = 0; file < plan.files.size(); ++file) {
    if (plan.files[file].whole != whole || handed_on.contains(file)) continue;
    const FoundWork& found = all[file] = find_work(plan, file, Receipt::kept);
    const bool is_own = std::ranges::binary_search(own, file);
    (is_own ? mine : others)[file] = found;
    const bool is_lost =
        found.progress != Progress::waiting && io::is_present(OutputNames(plan.files[file].path).partial);
    if (is_own && (is_lost || !looks_whole(found))) throw changed_meanwhile(plan.files[file].path);
  }
  const auto is_waiting = [](const auto& entry) { return entry.second.progress == Progress::waiting; };
  if (std::ranges::none_of(all, is_waiting)) return {};

  const bool two_versions = has_two_versions(all);
  SetOutcome outcome = await_other_parts(plan, others, two_versions, options);
  if (outcome.awaited.empty()) {
    outcome.published = publish_waiting(plan, all);
    return outcome;
  }
  // While another part's name is free, there is no set to spare or to mix with. The parts may not even share a disk.
  // Where there are two versions, though, only this part's waiting files let the last part know.
  const auto taken = std::ranges::count_if(others, [](const auto& entry) { return entry.second.name_is_taken; });
  if (taken == 0 || (taken < std::ssize(others) && !two_versions)) {
    outcome.published = publish_waiting(plan, mine);
    outcome.awaited.clear();
  }
  if (std::ranges::none_of(mine, is_waiting)) outcome.awaited.clear();
  return outcome;
}

}  // namespace togguf::pipeline
