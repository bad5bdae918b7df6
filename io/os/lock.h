#pragma once

#include "io/os/file.h"

namespace togguf::io {

// Keeps other processes from writing `target`, through the file "TARGET.lock", which goes away with the lock.
class Lock {
 public:
  // Throws if another process holds it.
  explicit Lock(const Path& target);
  ~Lock();
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

 private:
  File file_;
};

}  // namespace togguf::io
