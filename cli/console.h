#pragma once

#include "cli/progress.h"
#include "togguf/run.h"

namespace togguf::cli {

// Shows a command's notices and progress, and lets a signal stop it once its long work has begun.
class Console {
 public:
  // Under `json`, standard output is kept for the report.
  explicit Console(bool json = false);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  Observer observer;

 private:
  ProgressDisplay display_;
};

}  // namespace togguf::cli
