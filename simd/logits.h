#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// A model's prediction of one token.
namespace togguf::simd {

struct Softmax {
  size_t top = 0;      // the first of the largest logits
  float largest = 0;   // that logit
  double log_sum = 0;  // of exp(logit - largest); not finite if a logit is NaN or the largest is infinite

  double log_probability(float logit) const { return logit - largest - log_sum; }
};

Softmax softmax_of(std::span<const float> logits);

// A logit is kept as its distance below the largest, in steps of 1 / kLogitSteps. That reaches 32 nats.
inline constexpr float kLogitSteps = 2048;
void narrow_logits(std::span<const float> logits, const Softmax& softmax, uint16_t* out);

// KL(reference || logits). The reference is normalized anew, so its rounding adds only about 1e-8.
double kl_divergence(const uint16_t* reference, std::span<const float> logits, const Softmax& softmax);

}  // namespace togguf::simd
