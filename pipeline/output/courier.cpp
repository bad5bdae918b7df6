#include "pipeline/output/courier.h"

#include <chrono>
#include <utility>

#include "base/stopwatch.h"
#include "io/store/http/retry.h"

namespace togguf::pipeline {

Courier::Courier(size_t threads, Space space, const StreamOptions& options, Deliver deliver)
    : space_(space), options_(options), deliver_(std::move(deliver)), threads_(threads) {}

Courier::~Courier() {
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  change_.notify_all();
}

void Courier::add(size_t file, bool is_earlier) {
  const std::lock_guard lock(mutex_);
  for (std::jthread& thread : threads_) {
    if (!thread.joinable()) thread = std::jthread([this] { work(); });
  }
  queue_.emplace_back(file, is_earlier);
  ++load_;
  change_.notify_all();
}

void Courier::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    change_.wait(lock, [this] { return is_ending_ || !queue_.empty(); });
    if (is_ending_) return;
    const auto [file, is_earlier] = queue_.front();
    queue_.pop_front();
    lock.unlock();
    std::exception_ptr error;
    try {
      const io::http::StopScope scope({options_.stop, &is_ending_});
      deliver_(file, is_earlier);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error && !is_ending_.exchange(true)) error_ = error;
    --load_;
    change_.notify_all();
  }
}

size_t Courier::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

void Courier::throw_if_failed() const {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
}

void Courier::wait(const std::function<bool()>& is_enough) {
  const Stopwatch stopwatch;
  for (size_t seen = load(); seen > 0 && !is_enough(); seen = load()) {
    options_.throw_if_stopped();
    throw_if_failed();
    std::unique_lock lock(mutex_);
    change_.wait_for(lock, std::chrono::milliseconds(100), [&] { return load_ != seen; });
  }
  seconds_waited_ += stopwatch.seconds();
  throw_if_failed();
}

}  // namespace togguf::pipeline
