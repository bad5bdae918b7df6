#include "verify/source/source_comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <tuple>

#include "pipeline/jobs/jobs.h"
#include "quant/codec.h"
#include "quant/recipe/name_list.h"
#include "quant/recipe/tensor_roles.h"
#include "simd/codes.h"
#include "simd/differences.h"
#include "verify/source/tensor_pairing.h"

namespace togguf::verify {
namespace {

// What the strips of one matrix add up to.
struct MatrixTally {
  double squared_error = 0;
  double squared_source = 0;
  double squared_clipping = 0;  // the part of squared_error that LossLimits::may_clip excuses
  uint64_t damaged_rows = 0;
  uint64_t first_damaged_row = std::numeric_limits<uint64_t>::max();

  void add(const MatrixTally& other) {
    squared_error += other.squared_error;
    squared_source += other.squared_source;
    squared_clipping += other.squared_clipping;
    damaged_rows += other.damaged_rows;
    first_damaged_row = std::min(first_damaged_row, other.first_damaged_row);
  }

  double error() const {
    if (!std::isfinite(squared_error)) return std::numeric_limits<double>::infinity();
    return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_source);
  }

  bool exceeds(double limit, float slack, uint64_t weights) const {
    if (!std::isfinite(squared_error)) return true;
    return std::sqrt(squared_error) > limit * std::sqrt(squared_source) + slack * std::sqrt(weights);
  }

  bool is_wrong(const LossLimits& limits, uint64_t weights) const {
    const double excused = error() < kTotalLoss ? std::min(squared_clipping, squared_error) : 0;
    return MatrixTally{squared_error - excused, squared_source}.exceeds(limits.matrix, limits.matrix_slack, weights);
  }
};

// The squared error of the weights that were stored as their group's highest or lowest value, and lie beyond it.
double squared_clipping_of(std::span<const float> source, const float* stored) {
  constexpr size_t kSmallestGroup = 16;
  double sum = 0;
  for (size_t first = 0; first < source.size(); first += kSmallestGroup) {
    const auto [low, high] = std::ranges::minmax(std::span(stored + first, kSmallestGroup));
    for (size_t i = first; i < first + kSmallestGroup; ++i) {
      const double error = source[i] - stored[i];
      const bool shrunk = std::abs(stored[i]) < std::abs(source[i]);
      if (shrunk && stored[i] == (error > 0 ? high : low)) sum += error * error;
    }
  }
  return sum;
}

MatrixTally tally_strip(const TensorPair& pair, const pipeline::Strip& strip, const std::byte* blocks) {
  const TensorType type = pair.stored->type;
  const Shape& shape = pair.source->shape();
  const uint64_t length = row_length(shape);
  const auto apply = [&](const std::vector<double>& scales, float* values, uint64_t count) {
    if (!scales.empty()) simd::multiply(values, count, static_cast<float>(scales[strip.matrix()]));
  };
  const std::span<float> source = strip.decode();
  apply(pair.source_scales, source.data(), source.size());
  thread_local std::vector<float> stored;
  stored.resize(std::max<size_t>(stored.size(), length));

  MatrixTally tally;
  // A vector that is joined from several pieces comes in parts.
  for (uint64_t done = 0, count = 0; done < strip.count; done += count) {
    count = std::min(length, strip.count - done);
    quant::dequantize(type, blocks + byte_size(type, done), count, stored.data());
    apply(pair.stored_scales, stored.data(), count);
    const simd::Difference difference =
        simd::measure_difference(&source[done], stored.data(), count, layout_of(type).block_weights, pair.limits.slack);
    MatrixTally row{difference.squared_error, difference.squared_expected};
    if (difference.peak > pair.limits.block || row.exceeds(pair.limits.row, pair.limits.slack, count)) {
      row.damaged_rows = 1;
      row.first_damaged_row = (strip.position() + done) / length % matrix_rows(shape);
    }
    if (pair.limits.may_clip && row.exceeds(pair.limits.matrix, pair.limits.slack, count)) {
      row.squared_clipping = squared_clipping_of(source.subspan(done, count), stored.data());
    }
    tally.add(row);
  }
  return tally;
}

class ComparisonWorkload : public pipeline::Workload {
 public:
  explicit ComparisonWorkload(std::span<const TensorPair> pairs) : pairs_(pairs) {
    std::vector<const View*> views;
    for (const TensorPair& pair : pairs) {
      views.push_back(pair.source);
      tallies_.emplace_back(quant::matrix_count(pair.source->shape()));
    }
    jobs_ = pipeline::cut_jobs(views);
  }

  // One for each of the tensor's matrices.
  std::span<const MatrixTally> tallies(size_t pair) const { return tallies_[pair]; }

  size_t job_count() const override { return jobs_.size(); }

  pipeline::JobNeeds needs(size_t job) const override {
    pipeline::JobNeeds needs{pipeline::job_ranges(jobs_[job])};
    for (const pipeline::Task& task : jobs_[job]) {
      const TensorPair& pair = pairs_[task.tensor];
      const TensorType type = pair.stored->type;
      needs.reads.push_back(pair.bytes.part(byte_size(type, task.position), byte_size(type, task.count)));
    }
    return needs;
  }

  std::vector<pipeline::Write> compute(size_t job, std::span<const std::byte* const> reads, std::byte*) override {
    const auto stored = reads.last(jobs_[job].size());
    pipeline::for_each_strip(jobs_[job], reads, [&](const pipeline::Strip& strip) {
      const TensorPair& pair = pairs_[strip.task.tensor];
      const MatrixTally tally =
          tally_strip(pair, strip, stored[strip.task_index] + byte_size(pair.stored->type, strip.offset));
      const std::lock_guard lock(mutex_);
      tallies_[strip.task.tensor][strip.matrix()].add(tally);
    });
    return {};
  }

 private:
  std::span<const TensorPair> pairs_;
  std::vector<std::vector<MatrixTally>> tallies_;
  std::vector<pipeline::Job> jobs_;
  std::mutex mutex_;
};

TensorComparison judge(const TensorPair& pair, std::span<const MatrixTally> matrices) {
  const Shape& shape = pair.source->shape();
  const std::string_view type_name = name_of(pair.stored->type);
  const auto is_wrong = [&](const MatrixTally& matrix) {
    return matrix.is_wrong(pair.limits, row_length(shape) * matrix_rows(shape));
  };

  MatrixTally whole;
  std::vector<uint64_t> failed;
  for (uint64_t i = 0; i < matrices.size(); ++i) {
    whole.add(matrices[i]);
    if (matrices[i].damaged_rows > 0 || is_wrong(matrices[i])) failed.push_back(i);
  }
  TensorComparison result{std::string(pair.name),
                          pair.stored->type,
                          failed.empty() ? Status::passed : Status::failed,
                          "",
                          whole.error(),
                          pair.limits.matrix,
                          {},
                          {}};
  result.has_zero_matrix = std::ranges::count(matrices, 0.0, &MatrixTally::squared_source) > 0;
  // A convolution's kernels are no experts.
  const bool has_experts = shape.size() == 3 && quant::is_stack(shape);
  if (has_experts) {
    for (const MatrixTally& matrix : matrices) result.expert_errors.push_back(matrix.error());
  }
  if (failed.empty()) return result;

  if (has_experts)
    result.cause = fmt::format("in expert{} {}, ", failed.size() > 1 ? "s" : "", quant::list_numbers(failed));
  std::ranges::stable_sort(failed, std::greater(), [&](uint64_t i) { return matrices[i].error(); });
  const MatrixTally& worst = matrices[failed.front()];
  if (is_wrong(worst)) {
    result.cause += fmt::format("the error is {:.3g} of the source's RMS, where {} loses at most {:.3g}", worst.error(),
                                type_name, pair.limits.matrix);
  } else {
    result.cause +=
        fmt::format("row {}{} differs from the source by more than {} can explain", worst.first_damaged_row,
                    whole.damaged_rows > 1 ? fmt::format(" (and {} more)", whole.damaged_rows - 1) : "", type_name);
  }
  if (has_experts) result.failed_experts = std::move(failed);
  return result;
}

}  // namespace

size_t SourceComparison::count(Status status) const {
  return static_cast<size_t>(std::ranges::count(tensors, status, &TensorComparison::status));
}

SourceComparison compare_with_source(std::span<const io::GgufFile> files, const families::Model& source,
                                     const pipeline::StreamOptions& options) {
  TensorPairing pairing = pair_tensors(files, source);
  SourceComparison result{std::move(pairing.unpaired)};
  ComparisonWorkload workload(pairing.pairs);
  result.bytes_read = pipeline::stream(workload, options).bytes_read;
  for (size_t i = 0; i < pairing.pairs.size(); ++i)
    result.tensors.push_back(judge(pairing.pairs[i], workload.tallies(i)));
  std::ranges::stable_sort(result.tensors, {}, [](const TensorComparison& tensor) {
    return std::tuple(tensor.status == Status::skipped, tensor.status, -tensor.error);
  });
  return result;
}

}  // namespace togguf::verify
