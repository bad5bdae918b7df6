#pragma once

#include <functional>

#include "io/os/file.h"

namespace togguf::io {

// Keeps other processes from writing `target`, through the file "TARGET.lock", which goes away with the lock.
class Lock {
 public:
  // Throws if another process holds it.
  explicit Lock(const Path& target);
  // Waits for any other process, calling `while_waiting`, which may throw to give up.
  Lock(const Path& target, const std::function<void()>& while_waiting);
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  File file_;
};

}  // namespace togguf::io
