#pragma once

#include <span>
#include <vector>

#include "quant/kernels/feedback/feedback.h"

// Second moments come from a sample of text, and feedback that trusted them fully would move errors to where that text
// happened to be quiet. The constants were chosen by the loss on other text, for tensors of Granite 3.1 1B-A400M,
// and by SmolLM2-135M's divergence.
namespace togguf::quant {

// What a tensor multiplies.
enum class Input {
  dense,
  routed,          // an expert's share of a layer's input
  sparse,          // an activation function's output, which a few tokens dominate in each column
  routed_sparse,   // the same within an expert, which other text visits with other tokens
  tied_embedding,  // the last layer's output; but the rows are also looked up, and then every column counts
};

// Is added to each column's importance, in medians of it. `tokens` is how many the moments rest on.
float importance_floor(Input input, double width, double tokens);

// How much of an expert's correlations should be its own rather than all experts' pooled.
float own_weight(Input input, double width, double tokens);

// What each column's correlations are multiplied by, so that they are those of the damped moments.
std::vector<float> damping_gains(std::span<const float> importance, float floor);

// For a matrix with this importance, given a factor of correlations that were damped with the same floor.
Feedback make_feedback(const Factor& factor, std::span<const float> importance, float floor);

}  // namespace togguf::quant
