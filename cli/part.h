#pragma once

#include <cstddef>
#include <string_view>

namespace togguf::cli {

struct Part {
  size_t index = 0;  // from 0
  size_t count = 1;

  bool operator==(const Part&) const = default;
};

// "I/N" with I from 1, or "auto" or "auto/N", which ask Slurm's and Kubernetes's environment variables.
// Throws a UsageError.
Part parse_part(std::string_view text);

}  // namespace togguf::cli
