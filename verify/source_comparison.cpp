#include "verify/source_comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>

#include "families/source_tensor.h"
#include "pipeline/jobs.h"
#include "quant/codec.h"
#include "quant/name_list.h"
#include "quant/tensor_roles.h"
#include "simd/differences.h"
#include "verify/loss_limits.h"

namespace togguf::verify {
namespace {

// What the strips of one matrix add up to.
struct MatrixTally {
  double squared_error = 0;
  double squared_source = 0;
  uint64_t damaged_rows = 0;
  uint64_t first_damaged_row = std::numeric_limits<uint64_t>::max();

  void add(const MatrixTally& other) {
    squared_error += other.squared_error;
    squared_source += other.squared_source;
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
};

struct TensorPair {
  const io::GgufTensor* stored;
  io::ByteRange bytes;
  const families::View* source;
  LossLimits limits;
  std::vector<MatrixTally> matrices;
};

// BF16 weights that are only moved must come out the same.
bool is_exact_copy(const families::View& source, TensorType type) {
  return type == TensorType::BF16 && std::ranges::all_of(source.pieces(), [&](const families::Piece& piece) {
           return piece.steps.empty() && pipeline::native_type(*piece.source) == type;
         });
}

bool is_decodable(const families::View& source) {
  return std::ranges::all_of(source.pieces(), [](const families::Piece& piece) {
    const auto* gguf = std::get_if<families::GgufEncoding>(&piece.source->encoding);
    return gguf == nullptr || quant::has_codec(gguf->type);
  });
}

MatrixTally tally_strip(const TensorPair& pair, const pipeline::Strip& strip, const std::byte* blocks) {
  const TensorType type = pair.stored->type;
  const Shape& shape = pair.source->shape();
  const uint64_t length = row_length(shape);
  const std::span<const float> source = strip.decode();
  thread_local std::vector<float> stored;
  stored.resize(std::max<size_t>(stored.size(), length));

  MatrixTally tally;
  // A vector that is joined from several pieces comes in parts.
  for (uint64_t done = 0, count = 0; done < strip.count; done += count) {
    count = std::min(length, strip.count - done);
    quant::dequantize(type, blocks + byte_size(type, done), count, stored.data());
    const simd::Difference difference =
        simd::measure_difference(&source[done], stored.data(), count, layout_of(type).block_weights, pair.limits.slack);
    MatrixTally row{difference.squared_error, difference.squared_expected};
    if (difference.peak > pair.limits.block || row.exceeds(pair.limits.row, pair.limits.slack, count)) {
      row.damaged_rows = 1;
      row.first_damaged_row = (strip.position() + done) / length % matrix_rows(shape);
    }
    tally.add(row);
  }
  return tally;
}

class ComparisonWorkload : public pipeline::Workload {
 public:
  explicit ComparisonWorkload(std::span<TensorPair> pairs) : pairs_(pairs) {
    std::vector<const families::View*> views;
    for (const TensorPair& pair : pairs) views.push_back(pair.source);
    jobs_ = pipeline::cut_jobs(views);
  }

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
      TensorPair& pair = pairs_[strip.task.tensor];
      const MatrixTally tally =
          tally_strip(pair, strip, stored[strip.task_index] + byte_size(pair.stored->type, strip.offset));
      const std::lock_guard lock(mutex_);
      pair.matrices[strip.matrix()].add(tally);
    });
    return {};
  }

 private:
  std::span<TensorPair> pairs_;
  std::vector<pipeline::Job> jobs_;
  std::mutex mutex_;
};

TensorComparison judge(const TensorPair& pair) {
  const Shape& shape = pair.source->shape();
  const std::string_view type_name = name_of(pair.stored->type);
  const auto is_wrong = [&](const MatrixTally& matrix) {
    return matrix.exceeds(pair.limits.matrix, pair.limits.slack, row_length(shape) * matrix_rows(shape));
  };

  MatrixTally whole;
  std::vector<uint64_t> failed;
  for (uint64_t i = 0; i < pair.matrices.size(); ++i) {
    whole.add(pair.matrices[i]);
    if (pair.matrices[i].damaged_rows > 0 || is_wrong(pair.matrices[i])) failed.push_back(i);
  }
  TensorComparison result{pair.stored->name,
                          pair.stored->type,
                          failed.empty() ? TensorComparison::Outcome::passed : TensorComparison::Outcome::failed,
                          "",
                          whole.error(),
                          pair.limits.matrix,
                          {},
                          {}};
  // A convolution's kernels are no experts.
  const bool has_experts = shape.size() == 3 && quant::is_stack(shape);
  if (has_experts) {
    for (const MatrixTally& matrix : pair.matrices) result.expert_errors.push_back(matrix.error());
  }
  if (failed.empty()) return result;

  if (has_experts)
    result.cause = fmt::format("in expert{} {}, ", failed.size() > 1 ? "s" : "", quant::list_numbers(failed));
  std::ranges::stable_sort(failed, std::greater(), [&](uint64_t i) { return pair.matrices[i].error(); });
  const MatrixTally& worst = pair.matrices[failed.front()];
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

// ggml drops outer axes of size 1.
Shape without_outer_ones(const Shape& shape) {
  return {std::ranges::find_if(shape, [](uint64_t size) { return size != 1; }), shape.end()};
}

}  // namespace

size_t SourceComparison::count(TensorComparison::Outcome outcome) const {
  return static_cast<size_t>(std::ranges::count(tensors, outcome, &TensorComparison::outcome));
}

SourceComparison compare_with_source(std::span<const io::GgufFile> files, const families::Model& source,
                                     const pipeline::StreamOptions& options) {
  SourceComparison result;
  const auto set_aside = [&](const std::string& name, TensorType type, TensorComparison::Outcome outcome,
                             std::string cause) {
    result.tensors.push_back({name, type, outcome, std::move(cause), 0, 0, {}, {}});
  };
  std::map<std::string_view, const families::View*> unpaired;
  for (const families::ModelTensor& tensor : source.tensors) unpaired[tensor.name] = &tensor.view;

  std::vector<TensorPair> pairs;
  for (const io::GgufFile& file : files) {
    const bool weighted = files.front().metadata.has("quantize.imatrix.file");
    for (const io::GgufTensor& tensor : file.tensors) {
      const auto found = unpaired.extract(tensor.name);
      const families::View* view = found ? found.mapped() : nullptr;
      if (view == nullptr) {
        set_aside(tensor.name, tensor.type, TensorComparison::Outcome::skipped, "the source has no such tensor");
      } else if (without_outer_ones(view->shape()) != without_outer_ones(tensor.shape)) {
        set_aside(
            tensor.name, tensor.type, TensorComparison::Outcome::failed,
            fmt::format("the shape is {}, but {} in the source", to_string(tensor.shape), to_string(view->shape())));
      } else if (!is_decodable(*view) || !quant::has_codec(tensor.type)) {
        set_aside(tensor.name, tensor.type, TensorComparison::Outcome::skipped,
                  "togguf cannot decode its type, or the source's");
      } else {
        LossLimits limits = loss_limits(tensor.type, weighted);
        if (is_exact_copy(*view, tensor.type)) limits.block = 0;
        pairs.push_back({&tensor, file.bytes_of(tensor), view, limits,
                         std::vector<MatrixTally>(quant::matrix_count(view->shape()))});
      }
    }
  }
  for (const auto& entry : unpaired) {
    set_aside(std::string(entry.first), TensorType::F32, TensorComparison::Outcome::skipped,
              "only the source has this tensor");
  }

  ComparisonWorkload workload(pairs);
  result.bytes_read = pipeline::stream(workload, options).bytes_read;
  for (const TensorPair& pair : pairs) result.tensors.push_back(judge(pair));
  std::ranges::stable_sort(result.tensors, {},
                           [](const TensorComparison& tensor) { return std::pair(tensor.outcome, -tensor.error); });
  return result;
}

}  // namespace togguf::verify
