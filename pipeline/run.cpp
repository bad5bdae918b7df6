#include "pipeline/run.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "io/os/machine.h"
#include "pipeline/jobs/conversion_jobs.h"
#include "pipeline/jobs/encode.h"
#include "pipeline/jobs/zero_runs.h"
#include "pipeline/output/leftovers.h"
#include "pipeline/output/output_set.h"
#include "pipeline/plan/fingerprint.h"
#include "pipeline/stream/budget.h"

namespace togguf::pipeline {
namespace {

class Conversion final : public Workload {
 public:
  Conversion(const Plan& plan, OutputSet& outputs, const StreamOptions& options)
      : plan_(plan),
        outputs_(outputs),
        options_(options),
        feedback_memory_(feedback_memory(plan, options)),
        factors_(feedback_memory_.factors),
        jobs_(plan, [&outputs](size_t file, uint64_t first, uint64_t end) {
          const PartialFile* partial = outputs.find(file);
          return partial != nullptr && partial->lacks(first, end);
        }) {
    for (size_t job = 0; job < job_count(); ++job) {
      for (const size_t file : files_of(job)) outputs.expect_job(job, file);
    }
  }

  size_t job_count() const override { return jobs_.jobs().size(); }
  JobNeeds needs(size_t job) const override { return jobs_.needs(job); }
  uint64_t working_bytes() const override { return feedback_memory_.total(); }

  bool admit(size_t job, bool idle) override {
    outputs_.throw_if_failed();
    return outputs_.open(files_of(job), idle);
  }

  std::vector<Write> compute(size_t index, std::span<const std::byte* const> reads, std::byte* buffer) override {
    const Job& job = jobs_.jobs()[index];
    const ConversionJobs::Outputs outputs = jobs_.outputs_of(job);
    const BufferLayout layout(outputs.ranges);
    const std::vector<std::byte*> pointers = layout.pointers(buffer);

    std::vector<std::vector<Target>> targets(job.size());
    for (size_t i = 0; i < pointers.size(); ++i) {
      const auto& [task, placement] = outputs.entries[i];
      targets[task].push_back({placement.type, pointers[i]});
      std::fill(pointers[i] + byte_size(placement.type, job[task].count), pointers[i] + outputs.ranges[i].size,
                std::byte{});
    }
    TaskDigests digests(plan_, job, reads);
    const auto encode = [&](const Strip& strip) {
      options_.throw_if_stopped();
      const uint64_t rounded = encode_strip(plan_, strip, targets[strip.task_index], factors_);
      if (rounded > 0) rounded_scales_ += rounded;
      digests.add_share(strip.task_index, strip.offset, strip.count);
    };
    for_each_strip(job, reads, encode, [this](const Task& task) { return rows_to_encode_together(plan_, task); });

    // Now, while the source's bytes are in the cache.
    zero_runs_.look_at(plan_, job, reads);
    for (size_t i = 0; i < pointers.size(); ++i) {
      const auto& [task, placement] = outputs.entries[i];
      outputs_.find(placement.file)->note_task(outputs.ranges[i].offset, outputs.ranges[i].end(), digests.of(task));
    }

    std::vector<Write> writes;
    for (const BufferLayout::Extent& extent : layout.extents()) {
      PartialFile& partial = *outputs_.find(outputs.entries[extent.first_range].placement.file);
      const auto write =
          partial.stage(extent.range.offset, extent.range.end(), {buffer + extent.place, extent.aligned_size()});
      if (write) writes.push_back(*write);
    }
    return writes;
  }

  void finished(size_t job, std::span<const Write> writes) override {
    for (const size_t file : files_of(job)) {
      outputs_.find(file)->record(writes);
      outputs_.job_written(file);
    }
  }

  const ZeroRuns& zero_runs() const { return zero_runs_; }
  uint64_t rounded_scales() const { return rounded_scales_; }

 private:
  std::set<size_t> files_of(size_t job) const { return jobs_.outputs_of(jobs_.jobs()[job]).files(); }

  const Plan& plan_;
  OutputSet& outputs_;
  const StreamOptions& options_;
  const FeedbackMemory feedback_memory_;
  FactorCache factors_;
  const ConversionJobs jobs_;
  ZeroRuns zero_runs_;
  std::atomic<uint64_t> rounded_scales_ = 0;
};

// A changed input explains any other error, and makes the work so far useless.
void stop_if_inputs_changed(const Plan& plan, OutputSet& outputs) {
  try {
    for (const auto& input : plan.inputs) input->require_unchanged();
  } catch (const InputError&) {
    outputs.abandon(false);
    throw;
  } catch (const SystemError&) {  // NOLINT(bugprone-empty-catch): the disk may come back
  }
}

}  // namespace

RunReport run_plan(const Plan& plan, const StreamOptions& options) {
  std::vector<size_t> files(plan.files.size());
  std::iota(files.begin(), files.end(), 0);
  return run_plan(plan, files, options);
}

RunReport run_plan(const Plan& plan, std::span<const size_t> files, const StreamOptions& options,
                   const ResumeOptions& resume) {
  Publisher publisher(plan, files, resume.unsplit_files, options, resume.courier);
  OutputSet outputs(plan, publisher.review_earlier_work(), publisher, resume.courier);
  Conversion conversion(plan, outputs, options);
  RunReport report;
  try {
    outputs.start(resume.journal_interval);
    report.stream = stream(conversion, options);
    outputs.finish();
    publisher.finish();
  } catch (const std::exception& error) {
    stop_if_inputs_changed(plan, outputs);
    const auto* failure = dynamic_cast<const Failure*>(&error);
    outputs.abandon(/*keep=*/failure == nullptr || failure->code() != std::string_view(kUnfitWeights.name));
    throw;
  }
  report.stream.bytes_read += publisher.bytes_read();
  report.bytes_written = outputs.written_bytes();
  report.bytes_resumed = outputs.resumed_bytes() + publisher.kept_bytes();
  report.waiting_files.assign(publisher.waiting().begin(), publisher.waiting().end());
  report.notices = publisher.notices();
  std::ranges::move(name_leftover_outputs(plan, files), std::back_inserter(report.notices));
  std::ranges::move(conversion.zero_runs().notices(plan), std::back_inserter(report.notices));
  if (conversion.rounded_scales() > 0) {
    report.notices.push_back(
        {"scales-rounded",
         fmt::format(
             "{} of the source's scales do not fit F16 exactly and were rounded; the 4-bit weights are unchanged",
             conversion.rounded_scales())});
  }
  return report;
}

uint64_t planned_memory(const Plan& plan, std::span<const size_t> files, const StreamOptions& options) {
  const ConversionJobs jobs(
      plan, [files](size_t file, uint64_t, uint64_t) { return std::ranges::binary_search(files, file); });
  const Survey work = survey(jobs.jobs().size(), [&jobs](size_t job) { return jobs.needs(job); });
  return choose_budget(work, options, io::resident_bytes() + feedback_memory(plan, options).total()).process;
}

}  // namespace togguf::pipeline
