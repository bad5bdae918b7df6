#include "pipeline/jobs/conversion_jobs.h"

#include <algorithm>

namespace togguf::pipeline {

std::set<size_t> ConversionJobs::Outputs::files() const {
  std::set<size_t> files;
  for (const Entry& entry : entries) files.insert(entry.placement.file);
  return files;
}

ConversionJobs::ConversionJobs(const Plan& plan, Wanted wanted) : plan_(plan), wanted_(std::move(wanted)) {
  for (const PlannedFile& file : plan.files) {
    files_.push_back(std::make_shared<const io::SourceFile>(io::SourceFile{file.path, file.size}));
  }
  std::vector<const View*> views;
  for (const PlannedTensor& tensor : plan.tensors) {
    const bool is_wanted = std::ranges::any_of(tensor.placements, [&](const Placement& placement) {
      const uint64_t bytes = byte_size(placement.type, element_count(tensor.view.shape()));
      return wanted_(placement.file, placement.offset, placement.offset + bytes);
    });
    views.push_back(is_wanted ? &tensor.view : nullptr);
  }
  jobs_ = cut_jobs(views);
  for (Job& job : jobs_) std::erase_if(job, [this](const Task& task) { return outputs_of({task}).entries.empty(); });
  std::erase_if(jobs_, [](const Job& job) { return job.empty(); });
}

ConversionJobs::Outputs ConversionJobs::outputs_of(const Job& job) const {
  Outputs outputs;
  for (size_t index = 0; index < job.size(); ++index) {
    const Task& task = job[index];
    const bool is_last = task.position + task.count == element_count(task.view->shape());
    for (const Placement& placement : plan_.tensors[task.tensor].placements) {
      const uint64_t first = placement.offset + byte_size(placement.type, task.position);
      const uint64_t end = round_up(first + byte_size(placement.type, task.count), is_last ? io::kGgufAlignment : 1);
      if (!wanted_(placement.file, first, end)) continue;
      outputs.entries.push_back({index, placement});
      outputs.ranges.push_back({files_[placement.file], first, end - first});
    }
  }
  return outputs;
}

JobNeeds ConversionJobs::needs(size_t job) const {
  return {job_ranges(jobs_[job]), BufferLayout(outputs_of(jobs_[job]).ranges).buffer_bytes()};
}

}  // namespace togguf::pipeline
