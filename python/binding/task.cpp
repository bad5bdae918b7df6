#include "python/binding/task.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>
#include <utility>

namespace togguf::python {
namespace {

// Python's handlers do not restart system calls, so its signals must go to its own threads. The threads of the work
// inherit this.
void block_signals_but_faults() {
  sigset_t signals = {};
  sigfillset(&signals);
  for (const int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&signals, fault);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Event ending_of(const Task::Work& work, const Observer& observer) {
  try {
    return {.kind = "result", .text = work(observer)};
  } catch (const Failure& failure) {
    const ErrorKind kind = failure.kind();
    const char* name = kind == ErrorKind::usage    ? "usage"
                       : kind == ErrorKind::input  ? "input"
                       : kind == ErrorKind::system ? "system"
                                                   : "interrupted";
    return {.kind = name, .code = failure.code(), .text = failure.what()};
  } catch (const std::exception& error) {
    return {.kind = "other", .code = "unexpected", .text = error.what()};
  }
}

}  // namespace

struct Task::Shared {
  Shared() {
    if (descriptor < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  }
  ~Shared() { close(descriptor); }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;

  void hand_over(Event next) {
    std::unique_lock lock(mutex);
    event = std::move(next);
    is_waiting = true;
    eventfd_write(descriptor, 1);
    resumed.wait(lock, [this] { return !is_waiting || stop; });
  }

  void run(const Work& work) {
    block_signals_but_faults();
    Event last = ending_of(
        work,
        {.on_notice =
             [this](const Notice& notice) { hand_over({.kind = "notice", .code = notice.code, .text = notice.text}); },
         .on_step = [this](std::string_view step) { hand_over({.kind = "step", .text = std::string(step)}); },
         .on_progress = [this](uint64_t done,
                               uint64_t total) { hand_over({.kind = "progress", .done = done, .total = total}); },
         .stop = &stop});
    const std::lock_guard lock(mutex);
    ending = std::move(last);
    eventfd_write(descriptor, 1);
  }

  const int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  std::atomic<bool> stop = false;
  std::mutex mutex;  // guards the rest
  std::condition_variable resumed;
  bool is_waiting = false;
  std::optional<Event> event;
  std::optional<Event> ending;
};

Task::Task(Work work)
    : shared_(std::make_shared<Shared>()), thread_([shared = shared_, job = std::move(work)] { shared->run(job); }) {}

Task::~Task() {
  stop();
  if (thread_.joinable()) thread_.detach();
}

int Task::descriptor() const { return shared_->descriptor; }

std::optional<Event> Task::take_event() {
  const std::lock_guard lock(shared_->mutex);
  eventfd_t count = 0;
  eventfd_read(shared_->descriptor, &count);
  return std::exchange(shared_->event, std::nullopt);
}

void Task::resume() {
  const std::lock_guard lock(shared_->mutex);
  shared_->is_waiting = false;
  shared_->resumed.notify_all();
}

void Task::stop() {
  shared_->stop = true;
  resume();
}

std::optional<Event> Task::ending() {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->ending && thread_.joinable()) thread_.join();
  return shared_->ending;
}

}  // namespace togguf::python
