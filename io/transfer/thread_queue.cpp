#include <sys/mman.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "io/transfer/transfer_queue.h"

namespace togguf::io {
namespace {

int64_t perform(const Transfer& transfer) {
  const int descriptor = transfer.file->descriptor();
  const size_t size = transfer.next_size();
  const int64_t result = transfer.kind == Transfer::Kind::read ? pread(descriptor, transfer.data, size, transfer.offset)
                         : transfer.kind == Transfer::Kind::write
                             ? pwrite(descriptor, transfer.data, size, transfer.offset)
                             : madvise(transfer.data, size, MADV_POPULATE_READ);
  return result < 0 ? -errno : result;
}

class ThreadQueue final : public TransferQueue {
 public:
  explicit ThreadQueue(unsigned threads) {
    for (unsigned i = 0; i < threads; ++i) threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
  }

  void submit(std::vector<Transfer> transfers) override {
    for (Transfer& transfer : transfers) {
      const std::lock_guard lock(mutex_);
      waiting_.push_back(std::move(transfer));
      arrival_.notify_one();
    }
  }

 private:
  void serve(const std::stop_token& stop) {
    while (true) {
      std::unique_lock lock(mutex_);
      if (!arrival_.wait(lock, stop, [this] { return !waiting_.empty(); })) return;
      Transfer transfer = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      while (!transfer.advance(perform(transfer))) {
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable_any arrival_;
  std::deque<Transfer> waiting_;
  std::vector<std::jthread> threads_;
};

}  // namespace

std::unique_ptr<TransferQueue> open_thread_queue(unsigned threads) { return std::make_unique<ThreadQueue>(threads); }

}  // namespace togguf::io
