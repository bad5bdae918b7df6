#include "tools/release/time_and_space.h"

#include <algorithm>

#include "evaluate/calibrate/calibration.h"
#include "quant/recipe/tensor_roles.h"
#include "tools/bench/estimate.h"

namespace togguf::tools {
namespace {

// Measured on one core with AVX2, in a release of Granite 3.1 1B-A400M. A GPU runs the model far faster.
constexpr double kScoredWeightsPerSecond = 34e9;  // times tokens
constexpr double kCalibratedWeightsPerSecond = 21e9;
constexpr double kFeedbackWeightsPerSecond = 60e6;
constexpr double kHashedBytesPerSecond = 0.8e9;
constexpr double kTextBytesPerToken = 4;
constexpr double kMostBitsWithFeedback = 8;

struct WeightCounts {
  double all = 0;
  double per_token = 0;
};

WeightCounts count_weights(const Metadata& metadata, const pipeline::Plan& plan) {
  const double experts = quant::hyperparameter(metadata, "expert_count").value_or(1);
  const double share = quant::hyperparameter(metadata, "expert_used_count").value_or(1) / std::max(experts, 1.0);
  WeightCounts counts;
  for (const pipeline::PlannedTensor& tensor : plan.tensors) {
    const auto weights = static_cast<double>(element_count(tensor.view.shape()));
    counts.all += weights;
    counts.per_token += weights * (tensor.name.find("_exps.") == std::string::npos ? 1 : share);
  }
  return counts;
}

EstimateReport sample_conversion(const ReleaseOptions& options, const ReleaseRecord& record, const Observer& observer) {
  Path place = absolute(options.convert.output);
  while (!is_directory(place)) place = place.parent_path();
  EstimateOptions sampling = {.source = options.convert.source,
                              .output = place / "release.gguf",
                              .types = {},
                              .sample_seconds = 0.5,
                              .resources = options.convert.resources};
  const std::vector<std::string> standard = quant::file_type_names();
  for (const RecordedModel& item : record.models) {
    sampling.types.push_back(std::ranges::count(standard, item.choice.type) > 0 ? item.choice.type : "q4_k_m");
  }
  return run_estimate(sampling, {.stop = observer.stop});
}

}  // namespace

ReleaseEstimate estimate_release(const ReleaseOptions& options, const ReleaseEvaluation& evaluation,
                                 const Metadata& metadata, const pipeline::Plan& unquantized,
                                 const ReleaseRecord& record, const Observer& observer) {
  const WeightCounts weights = count_weights(metadata, unquantized);
  const EstimateReport rates = sample_conversion(options, record, observer);
  const double threads = std::max(1U, rates.stream.threads);
  const auto files = static_cast<double>(record.models.size());
  const bool has_feedback = evaluation.calibrates() && !options.convert.quantize.no_feedback;

  ReleaseEstimate estimate = {.folder_bytes = record.projector ? record.projector->model.bytes : 0};
  double core_seconds = 0;
  double verify_seconds = 0;
  for (size_t i = 0; i < record.models.size(); ++i) {
    const ReleasedModel& model = record.models[i].model;
    estimate.folder_bytes += model.bytes;
    core_seconds += rates.types.at(i).core_seconds;
    if (has_feedback && model.bits_per_weight < kMostBitsWithFeedback)
      core_seconds += weights.all / kFeedbackWeightsPerSecond;
    verify_seconds += static_cast<double>(rates.types.at(i).bytes_read + model.bytes) / rates.read_bytes_per_second;
  }
  const auto written = static_cast<double>(estimate.folder_bytes);
  estimate.convert_seconds =
      std::max({core_seconds / threads, static_cast<double>(rates.types.at(0).bytes_read) / rates.read_bytes_per_second,
                written / rates.write_bytes_per_second}) +
      written / kHashedBytesPerSecond / std::min(threads, files) + verify_seconds;
  if (!evaluation.unscored_because().empty()) return estimate;

  const auto tokens_in = [&](uint64_t bytes, std::optional<uint32_t> chunks) {
    return std::min(static_cast<double>(bytes) / kTextBytesPerToken,
                    static_cast<double>(chunks.value_or(UINT32_MAX)) * options.text.chunk_tokens);
  };
  const double scored = tokens_in(evaluation.score_bytes(), options.score_chunks);
  const Value* vocabulary = metadata.find("tokenizer.ggml.tokens");
  // Two bytes for each logit of half the tokens.
  const uint64_t logits = static_cast<uint64_t>(scored) * (vocabulary != nullptr ? vocabulary->size() : 0);
  estimate.score_seconds = scored * (files + 1) * weights.per_token / kScoredWeightsPerSecond / threads;
  estimate.work_bytes = unquantized.files.at(0).size + logits;
  if (!evaluation.calibrates()) return estimate;

  CalibrateOptions planning = evaluation.calibrate_options();
  planning.dry_run = true;
  planning.text.files.clear();
  planning.output.clear();
  planning.plain_imatrix.reset();
  const CalibrateReport calibration = evaluate::run_calibration(planning, {.stop = observer.stop});
  estimate.work_bytes = calibration.bytes + std::max(calibration.work_bytes, estimate.work_bytes);
  estimate.calibrate_seconds = tokens_in(evaluation.calibration_bytes(), options.text.chunks) * weights.per_token /
                               kCalibratedWeightsPerSecond / threads;
  return estimate;
}

}  // namespace togguf::tools
