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
  // The whole plan is cut, whatever is wanted, so that every run and every part has the same tasks to take digests of.
  std::vector<const View*> views;
  views.reserve(plan.tensors.size());
  for (const PlannedTensor& tensor : plan.tensors) views.push_back(&tensor.view);
  jobs_ = cut_jobs(views);
  for (Job& job : jobs_) std::erase_if(job, [this](const Task& task) { return !is_wanted(task); });
  std::erase_if(jobs_, [](const Job& job) { return job.empty(); });
}

io::ByteRange ConversionJobs::range_of(const Task& task, const Placement& placement) const {
  const bool is_last = task.position + task.count == element_count(task.view->shape());
  const uint64_t first = placement.offset + byte_size(placement.type, task.position);
  const uint64_t end = round_up(first + byte_size(placement.type, task.count), is_last ? io::kGgufAlignment : 1);
  return {files_[placement.file], first, end - first};
}

bool ConversionJobs::is_wanted(const Task& task) const {
  return std::ranges::any_of(plan_.tensors[task.tensor].placements, [&](const Placement& placement) {
    const io::ByteRange range = range_of(task, placement);
    return wanted_(placement.file, range.offset, range.end());
  });
}

ConversionJobs::Outputs ConversionJobs::outputs_of(const Job& job) const {
  Outputs outputs;
  for (size_t index = 0; index < job.size(); ++index) {
    for (const Placement& placement : plan_.tensors[job[index].tensor].placements) {
      io::ByteRange range = range_of(job[index], placement);
      if (!wanted_(placement.file, range.offset, range.end())) continue;
      outputs.entries.push_back({index, placement});
      outputs.ranges.push_back(std::move(range));
    }
  }
  return outputs;
}

JobNeeds ConversionJobs::needs(size_t job) const {
  return {job_ranges(jobs_[job]), BufferLayout(outputs_of(jobs_[job]).ranges).buffer_bytes()};
}

}  // namespace togguf::pipeline
