#pragma once

#include <mutex>

#include "togguf/delivery.h"

namespace togguf::convert {

// Gives each finished file to the caller's program and callback. Thread-safe.
class FileHook {
 public:
  explicit FileHook(const DeliveryOptions& options) : options_(options) {}

  // Stops with the thread's http::StopScope.
  void operator()(FinishedFile file);

 private:
  void run_program(FinishedFile& file) const;

  const DeliveryOptions& options_;
  std::mutex one_at_a_time_;
};

}  // namespace togguf::convert
