#pragma once

#include <cstdint>

#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

// What a workload asks of one of the two arenas.
struct Demand {
  uint64_t total = 0;
  uint64_t largest = 0;  // of one job
};

struct Survey {
  Demand reads;
  Demand buffers;
  uint64_t source_bytes = 0;                // as reads.total, without the rounding to blocks
  std::vector<io::ByteRange> sample_reads;  // spread over the jobs
  bool is_remote = false;                   // whether any read is from a server
};

Survey survey(size_t job_count, const std::function<JobNeeds(size_t job)>& needs_of);

struct Budget {
  unsigned threads = 1;
  uint64_t read_arena = 0;
  uint64_t buffer_arena = 0;
  uint64_t write_depth = 0;  // bytes of writes at the disk at one time
  uint64_t process = 0;      // the expected peak; above --memory only if one job needs more
  uint64_t range_batch = 0;  // bytes of remote reads that are sent off together
};

// `resident` is what the process holds besides: the program, the plan and the workload's working bytes.
Budget choose_budget(const Survey& work, const StreamOptions& options, uint64_t resident);

}  // namespace togguf::pipeline
