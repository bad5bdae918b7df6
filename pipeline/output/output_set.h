#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <thread>
#include <vector>

#include "io/os/lock.h"
#include "pipeline/output/partial_file.h"
#include "pipeline/output/publisher.h"

namespace togguf::pipeline {

// The files that one run writes. Each is opened when its first job is admitted, and handed to the publisher as soon as
// its last is written. Flushes and journals happen on a thread of their own, so that the stream never waits for them.
class OutputSet {
 public:
  // Refuses too little disk. `unfinished` has what there is of each file, by its index in the plan. `courier` is the
  // publisher's, or null.
  OutputSet(const Plan& plan, const std::map<size_t, Journal>& unfinished, Publisher& publisher, Courier* courier);

  // Null for a file that is another part's, or that an earlier run finished.
  PartialFile* find(size_t file) const;

  // Call once for each file of each job, in order, then start().
  void expect_job(size_t job, size_t file);
  void start(std::chrono::milliseconds journal_interval);

  // Opens a job's files. False if too many are open or undelivered, and the stream is not `idle`.
  bool open(const std::set<size_t>& files, bool idle);
  // Thread-safe.
  void job_written(size_t file);
  void throw_if_failed() const;

  // Waits until the publisher has every file.
  void finish();
  // After an error: saves what a rerun can use, or with `keep` false removes it.
  void abandon(bool keep) noexcept;

  uint64_t resumed_bytes() const;
  uint64_t written_bytes() const;

 private:
  struct Output {
    std::unique_ptr<PartialFile> partial;
    std::unique_ptr<io::Lock> lock;
    size_t jobs_left = 0;
    size_t first_job = 0;
    size_t last_job = 0;
  };

  using Space = std::vector<std::pair<Path, uint64_t>>;

  Space space_for(std::span<const size_t> files) const;
  std::vector<size_t> fullest_moment() const;
  bool await_deliveries(std::span<const size_t> closed, size_t job_files, bool idle);
  void open_output(size_t file);
  void commit_until(const std::stop_token& stop, std::chrono::milliseconds journal_interval);
  void finish_output(size_t file);

  Publisher& publisher_;
  Courier* const courier_;
  const bool frees_space_;
  std::map<size_t, Output> outputs_;

  mutable std::mutex mutex_;
  std::condition_variable_any change_;
  std::set<size_t> open_;
  std::deque<size_t> whole_;  // written, but not yet sealed
  std::exception_ptr error_;
  std::jthread committer_;
};

}  // namespace togguf::pipeline
