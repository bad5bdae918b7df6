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
// Of each type of a ladder: one is written while two are uploaded.
constexpr size_t kMostStagedOutputs = 3;
// Beside each file: its journal, the journal that replaces it, and a receipt.
constexpr uint64_t kSideFileBytes = 32 << 10;

}  // namespace

OutputSet::OutputSet(const Plan& plan, const std::map<size_t, Journal>& unfinished, Publisher& publisher,
                     Courier* courier)
    : publisher_(publisher),
      courier_(courier),
      frees_space_(courier != nullptr && courier->space() != Courier::Space::stays_taken) {
  std::vector<size_t> files;
  for (const auto& [file, journal] : unfinished) {
    outputs_[file].partial = std::make_unique<PartialFile>(plan, file, journal);
    files.push_back(file);
  }
  if (!frees_space_) require_space(space_for(files));
}

OutputSet::Space OutputSet::space_for(std::span<const size_t> files) const {
  Space space;
  for (const size_t file : files) space.emplace_back(find(file)->names().named, find(file)->unallocated_bytes());
  return space;
}

// The files that take the most space among those that must be open at the same time.
std::vector<size_t> OutputSet::fullest_moment() const {
  std::multimap<size_t, size_t> by_first_job;
  for (const auto& [file, output] : outputs_) by_first_job.emplace(output.first_job, file);
  std::vector<size_t> open;
  std::pair<uint64_t, std::vector<size_t>> fullest;
  for (const auto& opening : by_first_job) {
    std::erase_if(open, [&](size_t file) { return outputs_.at(file).last_job < opening.first; });
    open.push_back(opening.second);
    uint64_t bytes = 0;
    for (const auto& need : space_for(open)) bytes += need.second;
    if (bytes > fullest.first) fullest = {bytes, open};
  }
  return fullest.second;
}

PartialFile* OutputSet::find(size_t file) const {
  const auto found = outputs_.find(file);
  return found == outputs_.end() ? nullptr : found->second.partial.get();
}

void OutputSet::expect_job(size_t job, size_t file) {
  Output& output = outputs_.at(file);
  if (output.jobs_left++ == 0) output.first_job = job;
  output.last_job = job;
}

void OutputSet::start(std::chrono::milliseconds journal_interval) {
  if (frees_space_) {
    const Space space = space_for(fullest_moment());
    courier_->wait([&] { return has_space(space); });
    require_space(space);
  }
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
  if (frees_space_ && !await_deliveries(closed, files.size(), idle)) return false;
  for (const size_t file : closed) open_output(file);
  return true;
}

// With nothing left to deliver there is nothing to wait for, and the files are opened whatever the room.
bool OutputSet::await_deliveries(std::span<const size_t> closed, size_t job_files, bool idle) {
  const auto has_room = [&] {
    std::unique_lock lock(mutex_);
    const size_t on_disk = open_.size() + closed.size() + courier_->load();
    // Where files are not preallocated, the open ones have yet to take their space.
    std::vector<size_t> growing(closed.begin(), closed.end());
    std::ranges::copy_if(open_, std::back_inserter(growing),
                         [&](size_t file) { return outputs_.at(file).jobs_left > 0; });
    lock.unlock();
    Space space = space_for(growing);
    space.front().second += on_disk * kSideFileBytes;
    return (courier_->space() != Courier::Space::is_freed || on_disk <= kMostStagedOutputs * job_files) &&
           has_space(space);
  };
  if (has_room()) return true;
  if (!idle) return false;
  finish();
  courier_->wait(has_room);
  return true;
}

void OutputSet::job_written(size_t file) {
  const std::lock_guard lock(mutex_);
  if (--outputs_.at(file).jobs_left > 0) return;
  whole_.push_back(file);
  change_.notify_all();
}

void OutputSet::throw_if_failed() const {
  if (courier_ != nullptr) courier_->throw_if_failed();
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
