#include "tools/bench/model_samples.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <numeric>
#include <random>

#include "base/stopwatch.h"
#include "pipeline/jobs/conversion_jobs.h"
#include "pipeline/jobs/encode.h"
#include "pipeline/jobs/factor_cache.h"
#include "pipeline/plan/fingerprint.h"
#include "pipeline/stream/buffer_layout.h"

namespace togguf::tools {
namespace {

int64_t thread_nanoseconds() {
  timespec time = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

uint64_t weights_of(const pipeline::Job& job) {
  return std::accumulate(job.begin(), job.end(), uint64_t{0},
                         [](uint64_t sum, const pipeline::Task& task) { return sum + task.count; });
}

class JobSample final : public pipeline::Workload {
 public:
  // In runs of neighbours, which are read as a conversion reads them.
  JobSample(const pipeline::Plan& plan, size_t run_length, bool computes)
      : plan_(plan), jobs_(plan, [](size_t, uint64_t, uint64_t) { return true; }), computes_(computes) {
    std::vector<size_t> runs(divide_up(jobs_.jobs().size(), run_length));
    std::iota(runs.begin(), runs.end(), 0);
    std::ranges::shuffle(runs, std::minstd_rand(1));  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (const size_t run : runs) {
      for (size_t job = run * run_length; job < std::min((run + 1) * run_length, jobs_.jobs().size()); ++job) {
        order_.push_back(job);
      }
    }
  }

  // In ever larger batches of new jobs, so that the last hides the time that a stream takes to start.
  ReadSample run(double seconds, const pipeline::StreamOptions& options) {
    constexpr size_t kFirstBatch = 16;
    ReadSample result;
    uint64_t bytes_read = 0;
    for (count_ = kFirstBatch; first_ < order_.size(); first_ += count_, count_ *= 3) {
      if (order_.size() - first_ < 2 * count_) count_ = order_.size() - first_;
      const Stopwatch stopwatch;
      result.stream = pipeline::stream(*this, options);
      result.bytes_per_second = static_cast<double>(result.stream.bytes_read) / stopwatch.seconds();
      bytes_read += result.stream.bytes_read;
      if (stopwatch.seconds() > seconds / 4) break;
    }
    result.stream.bytes_read = bytes_read;
    return result;
  }

  double core_seconds_for_all() const {
    uint64_t all = 0;
    for (const pipeline::Job& job : jobs_.jobs()) all += weights_of(job);
    return static_cast<double>(nanoseconds_) / 1e9 * static_cast<double>(all) /
           static_cast<double>(std::max<uint64_t>(weights_, 1));
  }

  size_t job_count() const override { return count_; }
  pipeline::JobNeeds needs(size_t job) const override { return jobs_.needs(order_[first_ + job]); }

  std::vector<pipeline::Write> compute(size_t index, std::span<const std::byte* const> reads,
                                       std::byte* buffer) override {
    if (!computes_) return {};
    const pipeline::Job& job = jobs_.jobs()[order_[first_ + index]];
    const pipeline::ConversionJobs::Outputs outputs = jobs_.outputs_of(job);
    const std::vector<std::byte*> pointers = pipeline::BufferLayout(outputs.ranges).pointers(buffer);
    std::vector<std::vector<pipeline::Target>> targets(job.size());
    for (size_t i = 0; i < pointers.size(); ++i) {
      const auto& [task, placement] = outputs.entries[i];
      targets[task].push_back({placement.type, pointers[i]});
    }
    pipeline::TaskDigests digests(plan_, job, reads);
    const auto encode = [&](const pipeline::Strip& strip) {
      const int64_t began = thread_nanoseconds();
      pipeline::encode_strip(plan_, strip, targets[strip.task_index], no_factors_);
      digests.add_share(strip.task_index, strip.offset, strip.count);
      nanoseconds_ += thread_nanoseconds() - began;
    };
    pipeline::for_each_strip(job, reads, encode,
                             [this](const pipeline::Task& task) { return rows_to_encode_together(plan_, task); });
    weights_ += weights_of(job);
    return {};
  }

 private:
  const pipeline::Plan& plan_;
  const pipeline::ConversionJobs jobs_;
  const bool computes_;
  std::vector<size_t> order_;
  size_t first_ = 0;  // the batch, in `order_`
  size_t count_ = 0;
  pipeline::FactorCache no_factors_{0};  // the plan has no importance matrix
  std::atomic<int64_t> nanoseconds_ = 0;
  std::atomic<uint64_t> weights_ = 0;
};

}  // namespace

ReadSample sample_reading(const pipeline::Plan& plan, double seconds, const pipeline::StreamOptions& options) {
  constexpr size_t kRunLength = 64;
  return JobSample(plan, kRunLength, /*computes=*/false).run(seconds, options);
}

ComputeSample sample_computing(const pipeline::Plan& plan, double seconds, const pipeline::StreamOptions& options) {
  JobSample sample(plan, 1, /*computes=*/true);
  const uint64_t bytes_read = sample.run(seconds, options).stream.bytes_read;
  return {bytes_read, sample.core_seconds_for_all()};
}

}  // namespace togguf::tools
