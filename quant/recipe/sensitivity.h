#pragma once

#include <span>
#include <vector>

#include "quant/recipe/recipe.h"

// How much a tensor's error matters to the model.
namespace togguf::quant {

// The squares of some rows' errors and of their weights, each column weighted by its importance.
struct SquaredSums {
  double error = 0;
  double weights = 0;
};

// A few columns can hold nearly all of the importance, through massive activations of a few tokens. The quantizer
// serves them so well that the tensor would seem to lose nothing, while every other token meets the other columns.
struct TrialError {
  SquaredSums all_tokens;
  SquaredSums most_tokens;  // with the foremost columns cut down to the rest

  void add(const TrialError& other);
  // The worse of the two.
  double relative() const;
};

// Whether a few columns hold nearly all of this importance.
bool has_massive_activations(std::span<const float> importance);

// Quantizes the rows to find out. `column_weights` is empty for equal weights; the quantizer sees them only if they
// come `from_imatrix`. The result is the same on every CPU on which the quantizer's is.
TrialError trial_error(TensorType type, std::span<const float> rows, size_t length,
                       std::span<const float> column_weights, bool from_imatrix);

// Whether the tensor turns the last hidden state into logits.
bool makes_logits(const TensorFacts& tensor, const ModelFacts& model);

// A guess at the mean square of each of a norm's outputs. Empty if its weights are unusable.
std::vector<float> importance_after_norm(std::span<const float> gains);

// For each tensor, roughly the KL divergence that it adds for a unit of squared error relative to its own output.
// `logit_variance` is the mean square of the logits for the inputs that importance_after_norm() expects.
std::vector<double> sensitivities(const ModelFacts& model, double logit_variance);

// How much of a tensor's loss is left by error feedback.
double share_left_by_feedback(std::string_view name);

// The model steers its attention by a massive activation, so the matrix that makes it matters this many times more.
inline constexpr double kSensitivityOfMassive = 3;

}  // namespace togguf::quant
