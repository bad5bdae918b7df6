#include "tests/quant/kernels/samples.h"

#include <hwy/targets.h>

#include <cmath>
#include <random>

namespace togguf::quant::testing {

Values bell_weights(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  Values weights(count);
  for (float& weight : weights) {
    const uint64_t bits = random();
    int sum = -2 * 4095;
    for (int part = 0; part < 4; ++part) sum += static_cast<int>(bits >> (12 * part) & 4095);
    const bool outlier = bits >> 57 == 0;
    weight = static_cast<float>(outlier ? 3 * sum : sum) * 0x1p-17F;
  }
  return weights;
}

Values skewed_importance(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  Values importance(count);
  for (float& value : importance) {
    const uint64_t bits = random();
    value = static_cast<float>((16 + (bits & 15)) << (bits >> 4 & 3) << (bits >> 6 & 3));
  }
  return importance;
}

Bytes encode(TensorType type, const Values& weights, const Values& importance) {
  constexpr size_t kMargin = 65;  // odd, so that the blocks are misaligned
  constexpr std::byte kUntouched{0xA5};
  const size_t length = importance.empty() ? weights.size() : importance.size();
  Bytes padded(byte_size(type, weights.size()) + 2 * kMargin, kUntouched);
  quantize(type, {weights.data(), weights.size() / length, length, importance.empty() ? nullptr : importance.data()},
           padded.data() + kMargin);
  EXPECT_EQ(Bytes(padded.begin(), padded.begin() + kMargin), Bytes(kMargin, kUntouched));
  EXPECT_EQ(Bytes(padded.end() - kMargin, padded.end()), Bytes(kMargin, kUntouched));
  return {padded.begin() + kMargin, padded.end() - kMargin};
}

Values decode(TensorType type, const Bytes& blocks) {
  const TypeLayout& layout = layout_of(type);
  Values decoded(blocks.size() / layout.block_bytes * layout.block_weights);
  dequantize(type, blocks.data(), decoded.size(), decoded.data());
  return decoded;
}

double relative_error(const Values& weights, const Values& decoded, const Values& importance) {
  double error = 0;
  double total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double share = importance.empty() ? 1 : importance[i % importance.size()];
    const double weight = weights[i];
    error += share * (weight - decoded[i]) * (weight - decoded[i]);
    total += share * weight * weight;
  }
  return std::sqrt(error / total);
}

std::vector<TensorType> quantized_types() {
  std::vector<TensorType> types;
  for (const TypeLayout& layout : type_layouts()) {
    if (is_quantized(layout.type) && has_codec(layout.type)) types.push_back(layout.type);
  }
  return types;
}

void on_every_target(const std::function<void(bool fused)>& check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check(target != HWY_SSSE3);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace togguf::quant::testing
