#pragma once

#include <string_view>

namespace togguf::verify {

// Worst first.
enum class Status { failed, skipped, passed };

inline std::string_view name_of(Status status) {
  return status == Status::failed ? "failed" : status == Status::skipped ? "skipped" : "passed";
}

}  // namespace togguf::verify
