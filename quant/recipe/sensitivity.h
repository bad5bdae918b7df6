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

// Quantizes the rows to find out. `column_weights` is empty for equal weights; the quantizer sees them only if they
// come `from_imatrix`. The result is the same on every CPU on which the quantizer's is.
SquaredSums trial_error(TensorType type, std::span<const float> rows, size_t length,
                        std::span<const float> column_weights, bool from_imatrix);

// Whether the tensor turns the last hidden state into logits.
bool makes_logits(const TensorFacts& tensor, const ModelFacts& model);

// A guess at the mean square of each of a norm's outputs. Empty if its weights are unusable.
std::vector<float> importance_after_norm(std::span<const float> gains);

// For each tensor, roughly the KL divergence that it adds for a unit of squared error relative to its own output.
// `logit_variance` is the mean square of the logits for the inputs that importance_after_norm() expects.
std::vector<double> sensitivities(const ModelFacts& model, double logit_variance);

}  // namespace togguf::quant
