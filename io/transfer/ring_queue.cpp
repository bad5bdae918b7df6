#include <liburing.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "io/transfer/transfer_queue.h"

namespace togguf::io {
namespace {

// Buffers are not registered with the ring: that fails for ordinary users under the 8 MiB limit on locked memory.
class RingQueue final : public TransferQueue {
 public:
  explicit RingQueue(uint64_t write_depth) : write_depth_(write_depth) {}
  RingQueue(const RingQueue&) = delete;
  RingQueue& operator=(const RingQueue&) = delete;

  bool start() {
    open_ = doorbell_ >= 0 && io_uring_queue_init(kDepth, &ring_, 0) == 0;
    // The operations used here came with Linux 5.6, as did this feature.
    if (!open_ || (ring_.features & IORING_FEAT_RW_CUR_POS) == 0 || !takes_requests()) return false;
    thread_ = std::thread([this] { serve(); });
    return true;
  }

  ~RingQueue() override {
    if (thread_.joinable()) {
      {
        const std::lock_guard lock(mutex_);
        closing_ = true;
      }
      eventfd_write(doorbell_, 1);
      thread_.join();
    }
    if (open_) io_uring_queue_exit(&ring_);
    if (doorbell_ >= 0) close(doorbell_);
  }

  void submit(std::vector<Transfer> transfers) override {
    {
      const std::lock_guard lock(mutex_);
      for (Transfer& transfer : transfers)
        line_for(transfer).push_back(std::make_unique<Transfer>(std::move(transfer)));
    }
    eventfd_write(doorbell_, 1);
  }

 private:
  static constexpr unsigned kDepth = 256;
  static constexpr std::chrono::milliseconds kPauseAfterRefusal{5};

  using Line = std::deque<std::unique_ptr<Transfer>>;
  Line& line_for(const Transfer& transfer) { return transfer.kind == Transfer::Kind::write ? writes_ : reads_; }

  // A sandbox may allow the call that makes a ring, and deny the one that uses it.
  bool takes_requests() {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_nop(entry);
    io_uring_sqe_set_data(entry, nullptr);
    io_uring_cqe* completion = nullptr;
    if (io_uring_submit_and_wait(&ring_, 1) != 1 || io_uring_peek_cqe(&ring_, &completion) != 0) return false;
    io_uring_cqe_seen(&ring_, completion);
    return true;
  }

  void serve() {
    constexpr int kMostRefusalsInARow = 100;
    for (int refusals = 0; prepare_waiting();) {
      // Whatever the kernel did not take, for a signal or for lack of memory, goes with the next call.
      const int result = io_uring_submit_and_wait(&ring_, 1);
      while (untaken_.size() > io_uring_sq_ready(&ring_)) untaken_.pop_front();
      take_completions();
      if (result >= 0) refusals = 0;
      if (result >= 0 || result == -EINTR) continue;
      if (++refusals == kMostRefusalsInARow) return fail_from_now_on(-result);
      std::this_thread::sleep_for(kPauseAfterRefusal);
    }
  }

  void take_completions() {
    for (io_uring_cqe* completion = nullptr; io_uring_peek_cqe(&ring_, &completion) == 0;) {
      std::unique_ptr<Transfer> transfer(static_cast<Transfer*>(io_uring_cqe_get_data(completion)));
      const int result = completion->res;
      io_uring_cqe_seen(&ring_, completion);
      --in_ring_;
      if (!transfer) {
        listening_ = false;
        continue;
      }
      if (transfer->kind == Transfer::Kind::write) bytes_being_written_ -= transfer->size;
      if (!transfer->advance(result)) {
        const std::lock_guard lock(mutex_);
        Line& line = line_for(*transfer);
        line.push_front(std::move(transfer));
      }
    }
  }

  // What the kernel has taken still uses its memory, so that must complete, which it does without a call.
  void fail_from_now_on(int error) {
    Line failing;
    for (Transfer* transfer : untaken_) {
      if (transfer != nullptr) failing.emplace_back(transfer);
    }
    in_ring_ -= untaken_.size();
    for (bool closing = false; !closing || in_ring_ > 0; std::this_thread::sleep_for(kPauseAfterRefusal)) {
      take_completions();
      std::unique_lock lock(mutex_);
      for (Line* line : {&reads_, &writes_}) {
        for (auto& transfer : std::exchange(*line, {})) failing.push_back(std::move(transfer));
      }
      closing = closing_;
      lock.unlock();
      for (const auto& transfer : std::exchange(failing, {})) {
        const SystemError refusal(transfer->file->path(), "hand a transfer to io_uring", error);
        transfer->done(std::make_exception_ptr(refusal.with({"ring-refused"})));
      }
    }
  }

  // Returns false when it is time to stop.
  bool prepare_waiting() {
    const std::lock_guard lock(mutex_);
    if (!listening_) {
      if (closing_) return false;
      io_uring_sqe* entry = next_entry(nullptr);
      io_uring_prep_read(entry, doorbell_, &rings_, sizeof rings_, 0);
      io_uring_sqe_set_data(entry, nullptr);
      listening_ = true;
    }
    for (; !writes_.empty() && in_ring_ < kDepth && bytes_being_written_ < write_depth_; writes_.pop_front()) {
      bytes_being_written_ += writes_.front()->size;
      prepare(writes_.front().release());
    }
    for (; !reads_.empty() && in_ring_ < kDepth; reads_.pop_front()) prepare(reads_.front().release());
    return true;
  }

  void prepare(Transfer* transfer) {
    io_uring_sqe* entry = next_entry(transfer);
    const int descriptor = transfer->file->descriptor();
    switch (transfer->kind) {
      case Transfer::Kind::read:
        io_uring_prep_read(entry, descriptor, transfer->data, transfer->next_size(), transfer->offset);
        break;
      case Transfer::Kind::write:
        io_uring_prep_write(entry, descriptor, transfer->data, transfer->next_size(), transfer->offset);
        break;
      case Transfer::Kind::populate:
        io_uring_prep_madvise(entry, transfer->data, transfer->next_size(), MADV_POPULATE_READ);
        break;
    }
    io_uring_sqe_set_data(entry, transfer);
  }

  io_uring_sqe* next_entry(Transfer* transfer) {
    untaken_.push_back(transfer);
    ++in_ring_;
    return io_uring_get_sqe(&ring_);
  }

  // The ring's thread alone uses these.
  io_uring ring_ = {};
  unsigned in_ring_ = 0;
  std::deque<Transfer*> untaken_;  // in the ring, but not yet with the kernel; null for the doorbell
  uint64_t bytes_being_written_ = 0;
  bool listening_ = false;
  eventfd_t rings_ = 0;

  std::mutex mutex_;
  Line reads_;
  Line writes_;
  bool closing_ = false;

  const uint64_t write_depth_;
  const int doorbell_ = eventfd(0, EFD_CLOEXEC);
  bool open_ = false;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<TransferQueue> open_ring_queue(uint64_t write_depth) {
  auto queue = std::make_unique<RingQueue>(write_depth);
  return queue->start() ? std::move(queue) : nullptr;
}

}  // namespace togguf::io
