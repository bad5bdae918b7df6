#include "bench/samples.h"

#include <fstream>
#include <functional>
#include <map>
#include <random>
#include <stdexcept>

namespace togguf::bench {

std::vector<float> sample_weights(const std::string& source, size_t rows) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::exponential_distribution<float> exponential;
  std::student_t_distribution<float> student(3);
  const std::vector<float> column_scales = sample_importance(0.25F);
  const std::map<std::string, std::function<float(size_t)>> draws = {
      {"gaussian", [&](size_t) { return normal(random); }},
      {"heavy",
       [&](size_t column) {
         const float scale = column_scales[kRowLength - 1 - column] * (random() % 100 == 0 ? 3.0F : 1.0F);
         return scale * normal(random);
       }},
      {"laplace", [&](size_t) { return random() % 2 == 0 ? exponential(random) : -exponential(random); }},
      {"student", [&](size_t) { return student(random); }},
      {"uniform", [&](size_t) { return uniform(random); }},
  };

  std::vector<float> weights(rows * kRowLength);
  if (const auto draw = draws.find(source); draw != draws.end()) {
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = 0.02F * draw->second(i % kRowLength);
  } else if (!std::ifstream(source, std::ios::binary)
                  .read(reinterpret_cast<char*>(weights.data()), weights.size() * sizeof(float))) {
    throw std::runtime_error(source + " is neither a distribution nor a file of " + std::to_string(weights.size()) +
                             " float32 values");
  }
  return weights;
}

std::vector<float> sample_importance(float skew) {
  std::mt19937 random(2);
  std::lognormal_distribution<float> draw(0, skew);
  std::vector<float> importance(kRowLength);
  for (float& value : importance) value = draw(random);
  return importance;
}

}  // namespace togguf::bench
