#include "pipeline/fit/type_trials.h"

#include <algorithm>

#include "pipeline/fit/row_sample.h"
#include "quant/codec.h"
#include "quant/recipe/sensitivity.h"
#include "quant/recipe/tensor_roles.h"
#include "simd/floats.h"

namespace togguf::pipeline {
namespace {

std::vector<double> usage_of_matrices(const Plan& plan, size_t tensor) {
  std::vector<double> usage(quant::matrix_count(plan.tensors[tensor].view.shape()), 1);
  if (!plan.tensors[tensor].has_importance) return usage;
  for (size_t i = 0; i < usage.size(); ++i) usage[i] += plan.imatrix->input_count(tensor, i).value_or(0);
  return usage;
}

// An imatrix rarely has an entry for the output matrix. Empty if there is no norm before it.
std::vector<float> guess_output_importance(const Plan& plan, const StreamOptions& options) {
  const auto norm = std::ranges::find(plan.tensors, "output_norm.weight", &PlannedTensor::name);
  std::vector<float> importance;
  if (norm == plan.tensors.end() || element_count(norm->view.shape()) == 0) return importance;
  const RowSample whole{0, &norm->view, 0, {0}};
  read_rows({&whole, 1}, options,
            [&](size_t, std::span<const float> gains) { importance = quant::importance_after_norm(gains); });
  return importance;
}

// Of all of its matrices together, since a sample may miss the one expert that makes a massive activation.
bool makes_massive_activations(const Plan& plan, size_t tensor) {
  const PlannedTensor& planned = plan.tensors[tensor];
  if (!planned.has_importance || planned.name.find("ffn_down") == std::string::npos) return false;
  std::vector<float> pooled(row_length(planned.view.shape()));
  std::vector<float> importance(pooled.size());
  const std::vector<double> usage = usage_of_matrices(plan, tensor);
  for (size_t matrix = 0; matrix < usage.size(); ++matrix) {
    plan.imatrix->read(tensor, matrix, importance);
    for (size_t i = 0; i < pooled.size(); ++i) pooled[i] += static_cast<float>(usage[matrix]) * importance[i];
  }
  return quant::has_massive_activations(pooled);
}

}  // namespace

void estimate_costs(std::vector<quant::TypeChoices>& choices, const Plan& plan, const quant::ModelFacts& model,
                    const StreamOptions& options) {
  std::vector<RowSample> samples;
  for (size_t tensor = 0; tensor < choices.size(); ++tensor) {
    if (choices[tensor].size() == 1) continue;
    std::ranges::move(draw_rows(tensor, plan.tensors[tensor].view, usage_of_matrices(plan, tensor), tensor),
                      std::back_inserter(samples));
  }
  const std::vector<float> output_importance = guess_output_importance(plan, options);

  std::vector<std::vector<quant::TrialError>> trials(samples.size());
  read_rows(samples, options, [&](size_t index, std::span<const float> rows) {
    const RowSample& sample = samples[index];
    const quant::TensorFacts& tensor = model.tensors[sample.tensor];
    if (const float largest = simd::largest_magnitude(rows.data(), rows.size()); !(largest <= quant::kLargestWeight)) {
      throw InputError(plan.source, "{} holds the value {}, which cannot be quantized", tensor.name, largest);
    }
    const size_t length = row_length(tensor.shape);
    std::vector<float> importance;
    if (tensor.has_importance) {
      importance.resize(length);
      plan.imatrix->read(sample.tensor, sample.matrix, importance);
    } else if (quant::makes_logits(tensor, model) && output_importance.size() == length) {
      importance = output_importance;
    }
    for (const quant::TypeChoice& choice : choices[sample.tensor]) {
      options.throw_if_stopped();
      quant::TrialError sums = quant::trial_error(choice.type, rows, length, importance, tensor.has_importance);
      if (choice.type == tensor.native_type) sums.all_tokens.error = sums.most_tokens.error = 0;  // It would be copied.
      trials[index].push_back(sums);
    }
  });

  std::vector<std::vector<quant::TrialError>> totals(choices.size());
  double logit_variance = 0;
  for (size_t index = 0; index < samples.size(); ++index) {
    const size_t tensor = samples[index].tensor;
    totals[tensor].resize(trials[index].size());
    for (size_t i = 0; i < trials[index].size(); ++i) totals[tensor][i].add(trials[index][i]);
    if (quant::makes_logits(model.tensors[tensor], model)) {
      logit_variance = trials[index].front().all_tokens.weights / static_cast<double>(samples[index].rows.size());
    }
  }
  const std::vector<double> sensitivities = quant::sensitivities(model, logit_variance);
  for (size_t tensor = 0; tensor < choices.size(); ++tensor) {
    if (totals[tensor].empty()) continue;
    double sensitivity = sensitivities[tensor];
    if (makes_massive_activations(plan, tensor)) sensitivity *= quant::kSensitivityOfMassive;
    if (model.tensors[tensor].has_importance && plan.imatrix->moments(tensor) != nullptr) {
      sensitivity *= quant::share_left_by_feedback(model.tensors[tensor].name);
    }
    for (size_t i = 0; i < totals[tensor].size(); ++i)
      choices[tensor][i].cost = sensitivity * totals[tensor][i].relative();
  }
}

}  // namespace togguf::pipeline
