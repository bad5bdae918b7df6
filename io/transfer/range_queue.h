#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "io/transfer/transfer_queue.h"

namespace togguf::io {

// Reads of remote files. It holds them back until they make a batch, joins neighbours into one range request, and gives
// each request a connection. A transfer is done as soon as its own bytes have come.
class RangeQueue final : public TransferQueue {
 public:
  // The size of a batch, and about that of the largest request.
  explicit RangeQueue(uint64_t batch_bytes) : batch_bytes_(batch_bytes) {}
  ~RangeQueue() override { cancel(); }
  RangeQueue(const RangeQueue&) = delete;
  RangeQueue& operator=(const RangeQueue&) = delete;

  // submit(), flush() and held() are for one thread.
  void submit(std::vector<Transfer> transfers) override;
  // Sends what is held, when no more is to come for now.
  void flush();
  // How many calls of submit() are held.
  size_t held() const { return held_calls_; }

  // All that is not done, or is flushed later, soon ends with Interrupted.
  void cancel() { is_cancelled_ = true; }

 private:
  struct Request {
    std::shared_ptr<const Blob> blob;
    uint64_t end = 0;
    std::vector<Transfer> transfers;  // by offset; they may overlap
  };

  void hold_in_pieces(Transfer transfer);
  void serve(const std::stop_token& stop);
  static void carry_out(Request& request);

  const uint64_t batch_bytes_;
  std::vector<Transfer> held_;
  uint64_t held_bytes_ = 0;
  size_t held_calls_ = 0;
  std::atomic<bool> is_cancelled_ = false;

  std::mutex mutex_;  // guards waiting_ and unfinished_
  std::condition_variable_any arrival_;
  std::deque<Request> waiting_;
  size_t unfinished_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace togguf::io
