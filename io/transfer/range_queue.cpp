#include "io/transfer/range_queue.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "base/shape.h"
#include "io/store/http/retry.h"
#include "io/store/remote/blob.h"

namespace togguf::io {
namespace {

constexpr size_t kMostConnections = 48;
constexpr size_t kMostHeldTransfers = 512;
// Fetched and dropped, to spare a request.
constexpr uint64_t kMostGapBytes = 32 << 10;

// Ends a transfer once all of its pieces have ended.
class PieceCount {
 public:
  PieceCount(size_t count, std::function<void(std::exception_ptr)> done) : open_(count), done_(std::move(done)) {}

  void end_one(const std::exception_ptr& error) {
    if (error && !has_failed_.exchange(true)) error_ = error;
    if (--open_ == 0) done_(error_);
  }

 private:
  std::atomic<size_t> open_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr error_;
  std::function<void(std::exception_ptr)> done_;
};

}  // namespace

void RangeQueue::submit(std::vector<Transfer> transfers) {
  for (Transfer& transfer : transfers) hold_in_pieces(std::move(transfer));
  ++held_calls_;
  if (held_bytes_ >= batch_bytes_ || held_.size() >= kMostHeldTransfers) flush();
}

void RangeQueue::hold_in_pieces(Transfer transfer) {
  transfer.size -= std::exchange(transfer.slack, 0);
  held_bytes_ += transfer.size;
  const uint64_t count = transfer.size / batch_bytes_;
  if (count <= 1) return held_.push_back(std::move(transfer));
  const auto pieces = std::make_shared<PieceCount>(count, std::move(transfer.done));
  for (uint64_t piece = 0; piece < count; ++piece) {
    const uint64_t start = piece * batch_bytes_;
    held_.push_back({.file = transfer.file,
                     .offset = transfer.offset + start,
                     .data = transfer.data + start,
                     .size = piece + 1 < count ? batch_bytes_ : transfer.size - start,
                     .done = [pieces](const std::exception_ptr& error) { pieces->end_one(error); }});
  }
}

void RangeQueue::flush() {
  std::ranges::sort(held_, {},
                    [](const Transfer& transfer) { return std::tie(transfer.file->blob(), transfer.offset); });
  std::vector<Request> requests;
  for (Transfer& transfer : held_) {
    const uint64_t end = transfer.offset + transfer.size;
    const bool joins = !requests.empty() && requests.back().blob == transfer.file->blob() &&
                       transfer.offset <= requests.back().end + kMostGapBytes &&
                       requests.back().end - requests.back().transfers.front().offset < batch_bytes_;
    if (!joins) requests.push_back({.blob = transfer.file->blob(), .transfers = {}});
    requests.back().end = std::max(requests.back().end, end);
    requests.back().transfers.push_back(std::move(transfer));
  }
  held_.clear();
  held_bytes_ = held_calls_ = 0;

  const std::lock_guard lock(mutex_);
  unfinished_ += requests.size();
  std::ranges::move(requests, std::back_inserter(waiting_));
  arrival_.notify_all();
  try {
    while (threads_.size() < std::min(unfinished_, kMostConnections)) {
      threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
    }
  } catch (const std::system_error&) {
    if (threads_.empty()) throw;  // under a limit on threads, fewer connections do
  }
}

void RangeQueue::serve(const std::stop_token& stop) {
  const http::StopScope cancellation(&is_cancelled_);
  for (std::unique_lock lock(mutex_); arrival_.wait(lock, stop, [this] { return !waiting_.empty(); }); --unfinished_) {
    Request request = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    carry_out(request);
    lock.lock();
  }
}

void RangeQueue::carry_out(Request& request) {
  std::span<Transfer> open = request.transfers;
  const auto scatter = [&open](uint64_t offset, std::string_view bytes) {
    const uint64_t end = offset + bytes.size();
    for (Transfer& transfer : open) {
      if (transfer.offset >= end) break;
      if (!transfer.done) continue;
      const uint64_t first = std::max(offset, transfer.offset);
      const uint64_t last = std::min(end, transfer.offset + transfer.size);
      std::memcpy(transfer.data + (first - transfer.offset), &bytes[first - offset], last - first);
      if (last == transfer.offset + transfer.size) std::exchange(transfer.done, nullptr)(nullptr);
    }
    while (!open.empty() && !open.front().done) open = open.subspan(1);
  };
  try {
    const uint64_t start = open.front().offset;
    request.blob->fetch(start, request.end - start, scatter);
  } catch (...) {
    for (const Transfer& transfer : open) {
      if (transfer.done) transfer.done(std::current_exception());
    }
  }
}

}  // namespace togguf::io
