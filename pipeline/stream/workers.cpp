#include "pipeline/stream/workers.h"

#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <deque>
#include <thread>

namespace togguf::pipeline {
namespace {

// A thread that waits for a task which never starts, and so does the arena's other tasks until that one is dropped.
class HelperThread {
 public:
  explicit HelperThread(tbb::task_arena& arena)
      : thread_([this, &arena] { arena.execute([this] { group_.wait(); }); }) {}
  ~HelperThread() { never_started_ = {}; }
  HelperThread(const HelperThread&) = delete;
  HelperThread& operator=(const HelperThread&) = delete;

 private:
  tbb::task_group group_;
  tbb::task_handle never_started_ = group_.defer([] {});
  std::jthread thread_;
};

}  // namespace

void run_with_helpers(unsigned helpers, const std::function<void()>& work) {
  // With every slot reserved, none of oneTBB's own threads joins.
  tbb::task_arena arena(static_cast<int>(helpers + 1), /*reserved_for_masters=*/helpers + 1);
  arena.initialize();
  std::deque<HelperThread> threads;
  for (unsigned count = 0; count < helpers; ++count) threads.emplace_back(arena);
  arena.execute(work);
}

}  // namespace togguf::pipeline
