#pragma once

#include <set>

#include "base/error.h"

namespace togguf::io {

// While it lives, notes every file that its thread opens to read.
class InputLog {
 public:
  InputLog();
  ~InputLog();
  InputLog(const InputLog&) = delete;
  InputLog& operator=(const InputLog&) = delete;

  const std::set<Path>& paths() const { return paths_; }

  // While it lives, nothing is noted: for a look at an older output.
  class Pause {
   public:
    Pause();
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    InputLog* paused_;
  };

  // Adds the path to each of this thread's logs.
  static void note(const Path& path);

 private:
  InputLog* outer_;
  std::set<Path> paths_;
};

}  // namespace togguf::io
