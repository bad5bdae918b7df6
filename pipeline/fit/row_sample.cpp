#include "pipeline/fit/row_sample.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "pipeline/jobs/jobs.h"

namespace togguf::pipeline {
namespace {

constexpr uint64_t kSampledWeights = 1 << 15;
constexpr uint64_t kFewestSampledRows = 8;
constexpr uint64_t kMostSampledRows = 64;

Task task_for_row(const View& view, uint64_t row) {
  const uint64_t length = row_length(view.shape());
  Task task{&view, view.pieces().data(), 0, row * length, row * length, 0, {UINT64_MAX, 0}};
  while (task.first >= task.piece->size()) task.first -= task.piece++->size();
  task.count = std::min(length, task.piece->size() - task.first);
  for (uint64_t i = 0; i < task.count; ++i) {
    const uint64_t index = task.piece->source_index(task.first + i);
    task.span = {std::min(task.span.first, index), std::max(task.span.end, index + 1)};
  }
  return task;
}

// One row of a transposed matrix takes as much reading as all of it.
bool has_scattered_rows(const View& view) {
  const Task task = task_for_row(view, 0);
  return task.span.end - task.span.first > kMostSampledRows * task.count;
}

class RowReading : public Workload {
 public:
  RowReading(std::span<const RowSample> samples, const std::function<void(size_t, std::span<const float>)>& visit)
      : visit_(visit) {
    for (const RowSample& sample : samples) {
      Job& job = jobs_.emplace_back();
      const uint64_t first_row = sample.matrix * matrix_rows(sample.view->shape());
      for (const uint64_t row : sample.rows) job.push_back(task_for_row(*sample.view, first_row + row));
    }
  }

  size_t job_count() const override { return jobs_.size(); }
  JobNeeds needs(size_t job) const override { return {job_ranges(jobs_[job])}; }

  std::vector<Write> compute(size_t job, std::span<const std::byte* const> reads, std::byte*) override {
    const uint64_t length = row_length(jobs_[job].front().view->shape());
    std::vector<float> weights(jobs_[job].size() * length);
    for_each_strip(jobs_[job], reads, [&](const Strip& strip) {
      std::ranges::copy(strip.decode(), &weights[strip.task_index * length + strip.offset]);
    });
    visit_(job, weights);
    return {};
  }

 private:
  std::vector<Job> jobs_;
  const std::function<void(size_t, std::span<const float>)>& visit_;
};

}  // namespace

std::vector<RowSample> draw_rows(size_t tensor, const View& view, std::span<const double> usage, uint64_t seed) {
  // The standard fixes this generator's numbers, but not what its distributions make of them.
  std::mt19937_64 random(seed);
  const uint64_t height = matrix_rows(view.shape());
  const uint64_t wanted = std::clamp(kSampledWeights / row_length(view.shape()), kFewestSampledRows, kMostSampledRows);
  const uint64_t matrices = std::min<uint64_t>(usage.size(), has_scattered_rows(view) ? 2 : kFewestSampledRows);
  const uint64_t rows = std::min(wanted / matrices, height);
  std::vector<double> usage_so_far(usage.size());
  std::partial_sum(usage.begin(), usage.end(), usage_so_far.begin());

  // One draw from each of several equal parts covers the tensor more evenly than independent draws.
  std::vector<RowSample> samples;
  for (uint64_t part = 0; part < matrices; ++part) {
    const double share =
        (static_cast<double>(part) + static_cast<double>(random() >> 11) * 0x1p-53) / static_cast<double>(matrices);
    const auto matrix = std::upper_bound(usage_so_far.begin(), usage_so_far.end() - 1, share * usage_so_far.back());
    RowSample sample{tensor, &view, static_cast<uint64_t>(matrix - usage_so_far.begin()), {}};
    for (uint64_t i = 0; i < rows; ++i) sample.rows.push_back((i * height + random() % height) / rows);
    samples.push_back(std::move(sample));
  }
  return samples;
}

void read_rows(std::span<const RowSample> samples, const StreamOptions& options,
               const std::function<void(size_t, std::span<const float>)>& visit) {
  RowReading reading(samples, visit);
  stream(reading, options);
}

}  // namespace togguf::pipeline
