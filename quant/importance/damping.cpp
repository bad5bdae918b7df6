#include "quant/importance/damping.h"

#include <algorithm>
#include <cmath>

namespace togguf::quant {
namespace {

// Of each column's own importance. It also outweighs the rounding of the correlations to F16.
constexpr float kOwnDamping = 0.1F;
// The floor that even endless text would get.
constexpr double kLeastFloor = 0.3;
// The searches get a floor of their own: with the other, they would hardly tell a sparse input's columns apart.
constexpr float kSearchFloor = 0.2F;

// Importance over its greatest, and the median of that among the columns that were used at all.
struct RelativeImportance {
  std::vector<float> values;
  float median = 1;

  explicit RelativeImportance(std::span<const float> importance) : values(importance.begin(), importance.end()) {
    constexpr float kLeastMedian = 1e-11F;
    const float greatest = std::ranges::max(values);
    if (greatest == 0) return;
    for (float& value : values) value /= greatest;
    std::vector<float> used = values;
    std::erase(used, 0.0F);
    const auto middle = used.begin() + std::ssize(used) / 2;
    std::ranges::nth_element(used, middle);
    median = std::max(*middle, kLeastMedian);
  }
};

}  // namespace

float importance_floor(Input input, double width, double tokens) {
  const double scarcity = width / std::max(tokens, 1.0);
  switch (input) {
    case Input::dense:
      return static_cast<float>(kLeastFloor + 2 * scarcity);
    case Input::routed:
      return static_cast<float>(kLeastFloor + 0.1 + 2 * scarcity);
    case Input::sparse:
      return static_cast<float>(kLeastFloor + 4 * scarcity);
    case Input::routed_sparse:
      return static_cast<float>(kLeastFloor + 20 * scarcity);
    case Input::tied_embedding:
      break;
  }
  return static_cast<float>(kLeastFloor + 0.3 + 2 * scarcity);
}

float own_weight(Input input, double width, double tokens) {
  // Each expert has neurons of its own, so pooling their outputs says nothing.
  if (input == Input::routed_sparse) return 1;
  return static_cast<float>(0.8 * tokens / (tokens + 1.5 * width));
}

std::vector<float> damping_gains(std::span<const float> importance, float floor) {
  RelativeImportance relative(importance);
  for (float& value : relative.values) value = std::sqrt(value / (value * (1 + kOwnDamping) + floor * relative.median));
  return std::move(relative.values);
}

Feedback make_feedback(const Factor& factor, std::span<const float> importance, float floor) {
  const RelativeImportance relative(importance);
  Feedback feedback{.factor = &factor};
  feedback.roots.reserve(importance.size());
  feedback.importance.reserve(importance.size());
  for (const SpanFactor& span : factor) {
    for (const float share : span.own_shares()) {
      const float value = relative.values[feedback.roots.size()];
      feedback.roots.push_back(std::sqrt(value * (1 + kOwnDamping) + floor * relative.median));
      feedback.importance.push_back(share * (value + kSearchFloor * relative.median));
    }
  }
  return feedback;
}

}  // namespace togguf::quant
