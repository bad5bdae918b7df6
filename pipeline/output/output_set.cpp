#include "pipeline/output/output_set.h"

#include <algorithm>
#include <chrono>

#include "pipeline/output/output_checks.h"
#include "pipeline/plan/fingerprint.h"

namespace togguf::pipeline {
namespace {

// Some disks serve nothing else while they flush. The buffers can bridge many short pauses, but not one long one.
constexpr std::chrono::milliseconds kFlushInterval(50);
constexpr uint64_t kWorthFlushing = 16 << 20;
// Each takes two descriptors. One job may need more.
constexpr size_t kMostOpenOutputs = 8;

}  // namespace

OutputSet::OutputSet(const Plan& plan, std::span<const size_t> files) : plan_(plan) {
  if (files.empty()) return;
  for (const size_t file : files) require_safe_output(plan, plan.files[file].path);
  first_file_ = files[0];
  run_lock_ = std::make_unique<io::Lock>(plan.files[first_file_].path);

  std::vector<std::pair<Path, uint64_t>> space;
  for (const size_t file : files) {
    const PlannedFile& planned = plan.files[file];
    auto partial = std::make_unique<PartialFile>(planned, resume_fingerprint(plan, planned));
    if (is_finished_split(plan, planned)) {
      // A kill right after the rename leaves a journal and a lock behind.
      const auto lock = file == first_file_ ? nullptr : std::make_unique<io::Lock>(planned.path);
      partial->discard();
      resumed_bytes_ += planned.size;
      continue;
    }
    resumed_bytes_ += partial->resumed_bytes();
    space.emplace_back(planned.path, partial->unallocated_bytes());
    outputs_[file].partial = std::move(partial);
  }
  require_space(space);
}

PartialFile* OutputSet::find(size_t file) const {
  const auto found = outputs_.find(file);
  return found == outputs_.end() ? nullptr : found->second.partial.get();
}

void OutputSet::expect_job(size_t file) { ++outputs_.at(file).jobs_left; }

void OutputSet::start(std::chrono::milliseconds journal_interval) {
  for (const auto& [file, output] : outputs_) {
    if (output.jobs_left == 0) whole_.push_back(file);
  }
  committer_ = std::jthread([this, journal_interval](const std::stop_token& stop) {
    try {
      commit_until(stop, journal_interval);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
      change_.notify_all();
    }
  });
}

void OutputSet::open_output(size_t file) {
  Output& output = outputs_.at(file);
  if (file != first_file_) output.lock = std::make_unique<io::Lock>(plan_.files[file].path);
  try {
    output.partial->open();
  } catch (...) {
    if (!output.partial->has_saved_work()) output.partial->discard();
    throw;
  }
  const std::lock_guard lock(mutex_);
  open_.insert(file);
}

bool OutputSet::open(const std::set<size_t>& files, bool idle) {
  std::unique_lock lock(mutex_);
  std::vector<size_t> closed;
  std::ranges::set_difference(files, open_, std::back_inserter(closed));
  if (closed.empty()) return true;
  const auto has_room = [&] { return open_.size() + closed.size() <= std::max(kMostOpenOutputs, files.size() + 2); };
  if (!has_room() && !idle) return false;
  change_.wait(lock, [&] { return has_room() || whole_.empty() || error_; });
  lock.unlock();
  throw_if_failed();
  for (const size_t file : closed) open_output(file);
  return true;
}

void OutputSet::job_written(size_t file) {
  const std::lock_guard lock(mutex_);
  if (--outputs_.at(file).jobs_left > 0) return;
  whole_.push_back(file);
  change_.notify_all();
}

void OutputSet::throw_if_failed() const {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
}

void OutputSet::commit_until(const std::stop_token& stop, std::chrono::milliseconds journal_interval) {
  // The first journals come sooner, so that a run that is killed early and often still gets on.
  auto pause = std::min(journal_interval, 2 * kFlushInterval);
  auto next_save = std::chrono::steady_clock::now() + pause;
  while (true) {
    std::unique_lock lock(mutex_);
    change_.wait_until(lock, stop, std::min(next_save, std::chrono::steady_clock::now() + kFlushInterval),
                       [this] { return !whole_.empty(); });
    if (stop.stop_requested()) return;
    const std::set<size_t> open = open_;
    const std::optional<size_t> whole = whole_.empty() ? std::nullopt : std::optional(whole_.front());
    lock.unlock();
    if (std::chrono::steady_clock::now() >= next_save) {
      next_save = std::chrono::steady_clock::now() + pause;
      pause = std::min(journal_interval, pause * 3 / 2);
      for (const size_t file : open) {
        if (file != whole) find(file)->save();
      }
    } else if (!whole) {
      for (const size_t file : open) find(file)->flush_if_behind(kWorthFlushing);
    }
    if (whole && !open.contains(*whole)) open_output(*whole);
    if (whole) finish_output(*whole);
  }
}

void OutputSet::finish_output(size_t file) {
  // A file that was cut within a page, or rewritten, reads without any error.
  for (const auto& input : plan_.inputs) input->require_unchanged();
  Output& output = outputs_.at(file);
  output.partial->finish();
  output.lock.reset();
  const std::lock_guard lock(mutex_);
  open_.erase(file);
  whole_.pop_front();
  change_.notify_all();
}

void OutputSet::finish() {
  std::unique_lock lock(mutex_);
  change_.wait(lock, [this] { return whole_.empty() || error_; });
  lock.unlock();
  throw_if_failed();
}

void OutputSet::abandon(bool keep) noexcept {
  committer_ = {};
  for (const size_t file : open_) {
    PartialFile& partial = *find(file);
    try {
      if (keep) partial.save();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the last journal still holds
    }
    if (!keep || !partial.has_saved_work()) partial.discard();
  }
}

uint64_t OutputSet::written_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [file, output] : outputs_) bytes += output.partial->written_bytes();
  return bytes;
}

}  // namespace togguf::pipeline
