#include "pipeline/output/publisher.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "io/store/remote/remote.h"
#include "pipeline/output/output_checks.h"
#include "pipeline/output/split_set.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {

Publisher::Publisher(const Plan& plan, std::span<const size_t> files, Receipt unsplit_files,
                     const StreamOptions& options, Courier* courier)
    : plan_(plan),
      files_(files.begin(), files.end()),
      unsplit_files_(unsplit_files),
      options_(options),
      courier_(courier) {
  if (!files.empty()) run_lock_ = std::make_unique<io::Lock>(plan.files[files[0]].path);
}

Receipt Publisher::receipt_for(size_t file) const {
  return plan_.files[file].is_split() ? Receipt::kept : unsplit_files_;
}

std::unique_ptr<io::Lock> Publisher::lock(size_t file) const {
  return file == files_[0] ? nullptr : std::make_unique<io::Lock>(plan_.files[file].path);
}

std::map<size_t, Journal> Publisher::review_earlier_work() {
  std::map<size_t, FoundWork> work;
  std::map<size_t, Journal> doubtful;
  for (const size_t file : files_) {
    const FoundWork& found = work[file] = find_work(plan_, file, receipt_for(file));
    if (found.progress == Progress::none) continue;
    const SourceStamp stamp = source_stamp(plan_, file);
    if (!stamp.is_reliable || stamp.text != found.journal.stamp) doubtful[file] = found.journal;
  }
  const SourceCheck check = check_against_source(plan_, doubtful, options_);
  bytes_read_ += check.bytes_read;

  std::map<size_t, Journal> unfinished;
  std::map<std::string_view, std::vector<Path>> redone;
  for (auto& [file, found] : work) {
    const PlannedFile& planned = plan_.files[file];
    if (planned.is_split() && !found.name_is_taken) free_names_[planned.whole].insert(file);
    if (check.outdated_files.contains(file)) {
      // No other part may go on to give it its name.
      const auto held = lock(file);
      OutputNames(planned.path).discard(found.progress == Progress::named ? Receipt::kept : Receipt::dropped);
      found = {.why_unusable = "the weights that it was made from differ from the source's"};
    }
    if (found.progress == Progress::none || found.progress == Progress::begun) {
      if (found.progress == Progress::none && !found.why_unusable.empty())
        redone[found.why_unusable].push_back(planned.path);
      unfinished[file] = std::move(found.journal);
    } else {
      keep_whole(file, found);
    }
  }
  for (const auto& [reason, paths] : redone) {
    notices_.push_back({"work-redone", fmt::format("{}: an earlier run's work was done again, because {}",
                                                   first_and_count(paths), reason)});
  }
  return unfinished;
}

void Publisher::hand_on(size_t file, bool is_earlier) {
  if (courier_ == nullptr) return;
  handed_on_.insert(file);
  courier_->add(file, is_earlier);
}

void Publisher::keep_whole(size_t file, const FoundWork& found) {
  const OutputNames names(plan_.files[file].path);
  // A kill right after the rename leaves a journal and a lock behind.
  const auto held = lock(file);
  Journal renewed = found.journal;
  renewed.stamp = source_stamp(plan_, file).text;
  renewed.place = source_place(plan_);
  if (found.progress == Progress::waiting) {
    names.leave_waiting(renewed, receipt_for(file));
    waiting_.insert(file);
  } else {
    // With the new stamp, the next run need not read the source.
    if (renewed.stamp != found.journal.stamp) names.attach_receipt(names.named, renewed);
    names.discard(Receipt::kept);
    hand_on(file, /*is_earlier=*/true);
  }
  whole_[file] = std::move(renewed);
  kept_bytes_ += plan_.files[file].size;
}

// A file that was cut within a page, or rewritten, reads without any error.
const io::SourceFile* Publisher::touched_input() const {
  io::require_unchanged(plan_.inputs);
  const auto touched = std::ranges::find_if(plan_.inputs, &io::SourceFile::was_touched);
  return touched == plan_.inputs.end() ? nullptr : touched->get();
}

void Publisher::take(size_t file, PartialFile& partial) {
  const PlannedFile& planned = plan_.files[file];
  const bool is_trusted = touched_input() == nullptr;
  partial.seal();
  std::set<size_t>& free_names = free_names_[planned.whole];
  const bool leaves_a_gap = free_names.contains(file) && free_names.size() > 1;
  const OutputNames& names = partial.names();
  if (!is_trusted || (planned.is_split() && !leaves_a_gap)) {
    names.leave_waiting(whole_[file] = partial.journal(), receipt_for(file));
    waiting_.insert(file);
    return;
  }
  if (receipt_for(file) == Receipt::kept) names.attach_receipt(names.partial, whole_[file] = partial.journal());
  names.publish(receipt_for(file));
  free_names.erase(file);
  hand_on(file);
}

void Publisher::finish() {
  if (const io::SourceFile* touched = whole_.empty() ? nullptr : touched_input()) {
    const SourceCheck check = check_against_source(plan_, whole_, options_);
    bytes_read_ += check.bytes_read;
    if (!check.outdated_files.empty()) {
      discard_waiting();
      throw InputError(touched->path, "was modified during the run; run again");
    }
  }
  // From here on some of them may have replaced older files, so an error must leave the rest.
  const std::set<size_t> waiting = std::exchange(waiting_, {});
  std::set<Path> split_models;
  for (const size_t file : files_) {
    if (plan_.files[file].is_split()) {
      split_models.insert(plan_.files[file].whole);
    } else if (waiting.contains(file)) {
      OutputNames(plan_.files[file].path).publish(receipt_for(file));
      hand_on(file);
    }
  }
  for (const Path& whole : split_models) {
    const SetOutcome outcome = replace_split_set(plan_, whole, files_, handed_on_, options_);
    for (const size_t file : outcome.published) hand_on(file);
    bytes_read_ += outcome.bytes_read;
    if (outcome.awaited.empty()) continue;
    std::ranges::copy_if(waiting, std::inserter(waiting_, waiting_.end()),
                         [&](size_t file) { return plan_.files[file].whole == whole; });
    notices_.push_back(waiting_notice(outcome.awaited));
  }
}

void Publisher::discard_waiting() noexcept {
  for (const size_t file : std::exchange(waiting_, {})) OutputNames(plan_.files[file].path).discard(Receipt::dropped);
}

}  // namespace togguf::pipeline
