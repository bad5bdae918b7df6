#pragma once

#include <string>

#include "cli/progress.h"
#include "togguf/delivery.h"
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
  void follow_with_events();

  ProgressDisplay display_;
  std::string step_;
  Stopwatch step_time_;
  double next_event_ = 0;
};

// Under --progress json, makes an event of each finished file, which also holds what its program printed.
void report_files(DeliveryOptions& delivery);

}  // namespace togguf::cli
