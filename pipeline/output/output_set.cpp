#include "pipeline/output/output_set.h"

#include <algorithm>
#include <chrono>

#include "pipeline/output/flush_pace.h"
#include "pipeline/output/output_checks.h"

namespace togguf::pipeline {
namespace {

// Some disks serve nothing else while they flush. The buffers can bridge many short pauses, but not one long one.
constexpr std::chrono::milliseconds kFlushInterval(50);
constexpr uint64_t kWorthFlushing = 16 << 20;
// Each takes two descriptors. One job may need more.
constexpr size_t kMostOpenOutputs = 8;

}  // namespace

OutputSet::OutputSet(const Plan& plan, const std::map<size_t, Journal>& unfinished, Publisher& publisher)
    : publisher_(publisher) {
  std::vector<std::pair<Path, uint64_t>> space;
  for (const auto& [file, journal] : unfinished) {
    const auto& partial = outputs_[file].partial = std::make_unique<PartialFile>(plan, file, journal);
    space.emplace_back(plan.files[file].path, partial->unallocated_bytes());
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
  output.lock = publisher_.lock(file);
  try {
    output.partial->open();
  } catch (...) {
    if (!output.partial->has_saved_work()) output.partial->names().discard(Receipt::dropped);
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
  using Clock = std::chrono::steady_clock;
  // The first journals come sooner, so that a run that is killed early and often still gets on.
  auto pause = std::min(journal_interval, 2 * kFlushInterval);
  auto next_save = Clock::now() + pause;
  auto rested = Clock::now();
  FlushPace pace;
  while (true) {
    std::unique_lock lock(mutex_);
    change_.wait_until(lock, stop, std::max(rested, std::min(next_save, Clock::now() + kFlushInterval)),
                       [this] { return !whole_.empty(); });
    if (stop.stop_requested()) return;
    const std::set<size_t> open = open_;
    const std::optional<size_t> whole = whole_.empty() ? std::nullopt : std::optional(whole_.front());
    lock.unlock();
    const auto began = Clock::now();
    bool flushed = false;
    if (began >= std::max(next_save, rested)) {
      next_save = began + pause;
      pause = std::min(journal_interval, pause * 3 / 2);
      for (const size_t file : open) flushed |= file != whole && find(file)->save();
    } else if (!whole) {
      for (const size_t file : open) flushed |= find(file)->flush_if_behind(kWorthFlushing);
    }
    if (flushed)
      rested = Clock::now() + std::chrono::duration_cast<Clock::duration>(pace.rest_after(Clock::now() - began));
    if (whole && !open.contains(*whole)) open_output(*whole);
    if (whole) finish_output(*whole);
  }
}

void OutputSet::finish_output(size_t file) {
  Output& output = outputs_.at(file);
  publisher_.take(file, *output.partial);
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
  if (!keep) publisher_.discard_waiting();
  for (const size_t file : open_) {
    PartialFile& partial = *find(file);
    try {
      if (keep) partial.save();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the last journal still holds
    }
    if (!keep || !partial.has_saved_work()) partial.names().discard(Receipt::dropped);
  }
}

uint64_t OutputSet::resumed_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [file, output] : outputs_) bytes += output.partial->resumed_bytes();
  return bytes;
}

uint64_t OutputSet::written_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [file, output] : outputs_) bytes += output.partial->written_bytes();
  return bytes;
}

}  // namespace togguf::pipeline
