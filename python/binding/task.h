#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "togguf/run.h"

namespace togguf::python {

// "notice", "step" or "progress" while the work goes on. At its end, "result" with JSON as the text, or an ErrorKind.
struct Event {
  std::string kind;
  std::string code = {};
  std::string text = {};
  uint64_t done = 0;
  uint64_t total = 0;
};

// Work on a thread that never touches the interpreter. The caller waits on a descriptor instead, so that Python itself
// releases the GIL and handles signals, and runs the callbacks on the caller's thread.
class Task {
 public:
  using Work = std::function<std::string(const Observer& observer)>;

  explicit Task(Work work);
  // Work that has not ended is asked to stop, and left to do so.
  ~Task();
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  // Readable when there is an event, or the work has ended.
  int descriptor() const;
  // The work waits at each event until resume() or stop().
  std::optional<Event> take_event();
  void resume();
  void stop();
  // Nothing until the work has ended.
  std::optional<Event> ending();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace togguf::python
