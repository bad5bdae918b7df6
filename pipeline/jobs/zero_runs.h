#pragma once

#include <map>
#include <mutex>

#include "pipeline/jobs/jobs.h"
#include "pipeline/plan/plan.h"

namespace togguf::pipeline {

// Watches the source's bytes go by for the long runs of zeros that an unfinished download leaves anywhere in a file.
// Thread-safe.
class ZeroRuns {
 public:
  // `reads` as for for_each_strip(). Touches one cache line in 64 KiB of sound weights.
  void look_at(const Plan& plan, const Job& job, std::span<const std::byte* const> reads);

  // One for each file, unless planning has said as much.
  Notices notices(const Plan& plan) const;

 private:
  std::mutex mutex_;
  std::map<Path, std::pair<uint64_t, std::string>> first_run_;  // its offset and its tensor
};

}  // namespace togguf::pipeline
