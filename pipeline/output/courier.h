#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

// Hands on each file that has its name, such as to a bucket, on threads of its own while the stream goes on.
class Courier {
 public:
  // What delivery does to the disk that the files are written to.
  enum class Space {
    stays_taken,
    may_be_freed,  // the stream waits for deliveries when the disk is full
    is_freed,      // it also waits while a few files are there
  };
  // `is_earlier` for a file that an earlier run made. It runs under an http::StopScope.
  using Deliver = std::function<void(size_t file, bool is_earlier)>;

  Courier(size_t threads, Space space, const StreamOptions& options, Deliver deliver);
  // Stops the deliveries that are under way.
  ~Courier();
  Courier(const Courier&) = delete;
  Courier& operator=(const Courier&) = delete;

  Space space() const { return space_; }

  // All are thread-safe.
  void add(size_t file, bool is_earlier);
  // Files that are added and not yet delivered.
  size_t load() const;
  void throw_if_failed() const;
  // Until `is_enough`, which is asked ten times a second, or until all are delivered. Throws a delivery's error.
  void wait(const std::function<bool()>& is_enough);
  double seconds_waited() const { return seconds_waited_; }

 private:
  void work();

  const Space space_;
  const StreamOptions& options_;
  const Deliver deliver_;
  std::atomic<bool> is_ending_ = false;
  std::atomic<double> seconds_waited_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable change_;
  std::deque<std::pair<size_t, bool>> queue_;
  size_t load_ = 0;
  std::exception_ptr error_;
  std::vector<std::jthread> threads_;
};

}  // namespace togguf::pipeline
