#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "pipeline/jobs/jobs.h"
#include "pipeline/plan/plan.h"
#include "pipeline/stream/buffer_layout.h"
#include "pipeline/stream/stream.h"

namespace togguf::pipeline {

// The jobs that are left of a plan, and where each puts its bytes.
class ConversionJobs {
 public:
  // Whether bytes [first, end) of the plan's file number `file` are to be written.
  using Wanted = std::function<bool(size_t file, uint64_t first, uint64_t end)>;

  // What one job writes: a range for each task and each file that wants it.
  struct Outputs {
    struct Entry {
      size_t task;
      Placement placement;
    };
    std::vector<Entry> entries;
    std::vector<io::ByteRange> ranges;  // a tensor's last range includes the padding after it

    std::set<size_t> files() const;
  };

  ConversionJobs(const Plan& plan, Wanted wanted);

  const std::vector<Job>& jobs() const { return jobs_; }
  Outputs outputs_of(const Job& job) const;
  JobNeeds needs(size_t job) const;

 private:
  io::ByteRange range_of(const Task& task, const Placement& placement) const;
  bool is_wanted(const Task& task) const;

  const Plan& plan_;
  Wanted wanted_;
  std::vector<std::shared_ptr<const io::SourceFile>> files_;
  std::vector<Job> jobs_;
};

}  // namespace togguf::pipeline
