#include "quant/codec.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>

#include "tests/simd/targets.h"

namespace togguf::quant {
namespace {

using Values = std::vector<float>;
using Bytes = std::vector<std::byte>;

struct LowBitType {
  TensorType type;
  double ggml_error;      // of llama.cpp's quantizer on bell_weights() with uneven_importance()
  uint64_t decoded_hash;  // of what llama.cpp decodes from arbitrary_blocks()
  uint64_t encoded_hash;  // of our own bytes; changes with the search
};

constexpr LowBitType kTypes[] = {
    {TensorType::IQ1_S, 0.4732, 0xf5666644c58a9239, 0xdf7c2adf64f0bb7a},
    {TensorType::IQ1_M, 0.4105, 0xa9d7919ac8d0154b, 0xfcf570ad581d0d01},
    {TensorType::IQ2_XXS, 0.3249, 0x2d270a90f22e3c09, 0xd3ef8df67932bab4},
    {TensorType::IQ2_XS, 0.2785, 0x0d5d90b7194c12b1, 0x3716f90f3045925c},
    {TensorType::IQ2_S, 0.2485, 0x6194c3ff532280a6, 0xf4bdee4922cbdebd},
    {TensorType::IQ3_XXS, 0.1607, 0xb95571a9f10c3f4f, 0x7491f51b95040f74},
    {TensorType::IQ3_S, 0.1312, 0x958f72188493bb3b, 0x2d2c7243c2dc7423},
    {TensorType::TQ1_0, 0.8860, 0x091c878d5d21ae24, 0x4d51ead2768efd8b},
    {TensorType::TQ2_0, 0.8860, 0x058c83d749b4efb4, 0x45cbea1ed08089c0},
};

constexpr size_t kLength = 3 * 256;
constexpr size_t kCount = 7 * kLength;  // leaves spare lanes at every vector width

// The samples use only mt19937 and exact arithmetic, so they are the same on every platform.
Values bell_weights() {
  std::mt19937 random(1);
  Values weights(kCount);
  for (float& weight : weights) {
    int sum = 0;
    for (int i = 0; i < 4; ++i) sum += static_cast<int>(random() % 2001) - 1000;
    weight = static_cast<float>(sum) * (random() % 64 == 0 ? 0x3p-16F : 0x1p-16F);
  }
  return weights;
}

Values uneven_importance() {
  std::mt19937 random(2);
  Values importance(kLength);
  for (float& value : importance) value = static_cast<float>(1 << random() % 5);
  return importance;
}

Bytes arbitrary_blocks(TensorType type) {
  std::mt19937 random(3);
  Bytes blocks(byte_size(type, 32 * kCount));
  for (std::byte& byte : blocks) byte = static_cast<std::byte>(random());
  return blocks;
}

Bytes encoded(TensorType type, const Values& weights, const Values& importance = {}) {
  Bytes blocks(byte_size(type, weights.size()));
  const Rows rows{weights.data(), weights.size() / kLength, kLength, importance.empty() ? nullptr : importance.data()};
  quantize(type, rows, blocks.data());
  return blocks;
}

Values decoded(TensorType type, const Bytes& blocks) {
  Values weights(blocks.size() / layout_of(type).block_bytes * 256);
  dequantize(type, blocks.data(), weights.size(), weights.data());
  return weights;
}

// Importance-weighted RMS error, as a share of the weights' own RMS.
double error_of(TensorType type, const Bytes& blocks, const Values& weights, const Values& importance = {}) {
  const Values back = decoded(type, blocks);
  double error = 0, total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    const double counts = importance.empty() ? 1 : importance[i % kLength], miss = back[i] - weights[i];
    error += counts * miss * miss;
    total += counts * weights[i] * weights[i];
  }
  return std::sqrt(error / total);
}

uint64_t fnv_hash(std::span<const std::byte> bytes, uint64_t hash = 0xcbf29ce484222325) {
  for (const std::byte byte : bytes) hash = (hash ^ static_cast<uint64_t>(byte)) * 0x100000001b3;
  return hash;
}

uint64_t hash_of_finite(Values values) {
  for (float& value : values) value = std::isfinite(value) && value != 0 ? value : 0;
  return fnv_hash(std::as_bytes(std::span(values)));
}

Values scaled(Values values, float factor) {
  for (float& value : values) value *= factor;
  return values;
}

class LowBit : public testing::TestWithParam<LowBitType> {
 protected:
  const TensorType type_ = GetParam().type;
  const Values weights_ = bell_weights();
  const Values importance_ = uneven_importance();
  const Values even_ = Values(kLength, 1);
};

TEST_P(LowBit, DecodesAnyBytesAsLlamaCppDoes) {
  const Bytes blocks = arbitrary_blocks(type_);
  test::on_every_target([&] { EXPECT_EQ(hash_of_finite(decoded(type_, blocks)), GetParam().decoded_hash); });
}

TEST_P(LowBit, HasLessErrorThanLlamaCpp) {
  test::on_every_target([&] {
    const double error = error_of(type_, encoded(type_, weights_, importance_), weights_, importance_);
    EXPECT_LT(error, 0.98 * GetParam().ggml_error);
  });
}

TEST_P(LowBit, GivesTheSameBytesOnEveryCpuWithFma) {
  test::on_every_target([&] {
    if ((hwy::SupportedTargets() & (HWY_SSSE3 | HWY_SSE4)) != 0) return;
    EXPECT_EQ(fnv_hash(encoded(type_, weights_, importance_), fnv_hash(encoded(type_, weights_))),
              GetParam().encoded_hash);
  });
}

TEST_P(LowBit, ImportanceLowersTheErrorWhereItIsHigh) {
  EXPECT_LT(error_of(type_, encoded(type_, weights_, importance_), weights_, importance_),
            error_of(type_, encoded(type_, weights_, even_), weights_, importance_));
}

TEST_P(LowBit, OnlyTheRatiosOfImportanceMatter) {
  test::on_every_target([&] {
    const Bytes expected = encoded(type_, weights_, importance_);
    EXPECT_EQ(encoded(type_, weights_, scaled(importance_, 0x1p120F)), expected);
    EXPECT_EQ(encoded(type_, weights_, scaled(importance_, 0x1p-120F)), expected);
  });
}

TEST_P(LowBit, ExtremeImportanceKeepsEveryWeightClose) {
  Values half_unused = even_;
  for (size_t i = 0; i < kLength; ++i) half_unused[i] = static_cast<float>(i / 32 % 2);
  test::on_every_target([&] {
    const double usual = error_of(type_, encoded(type_, weights_, even_), weights_);
    for (const float level : {0.0F, std::numeric_limits<float>::denorm_min(), std::numeric_limits<float>::max()}) {
      EXPECT_LT(error_of(type_, encoded(type_, weights_, scaled(even_, level)), weights_), 1.01 * usual) << level;
    }
    EXPECT_LT(error_of(type_, encoded(type_, weights_, half_unused), weights_), 1.3 * usual);
  });
}

TEST_P(LowBit, WeightsTooSmallForF16BecomeZeros) {
  test::on_every_target([&] {
    for (const float factor : {0.0F, 1e-38F, 1e-20F, 1e-10F}) {
      for (const Values& importance : {Values(), importance_}) {
        EXPECT_EQ(decoded(type_, encoded(type_, scaled(weights_, factor), importance)), Values(kCount)) << factor;
      }
    }
  });
}

TEST_P(LowBit, SmallAndHugeWeightsKeepTheirPrecision) {
  const float largest = std::abs(std::ranges::max(weights_, {}, [](float weight) { return std::abs(weight); }));
  test::on_every_target([&] {
    for (const float factor : {1e-3F, kLargestWeight / largest}) {
      const Values weights = scaled(weights_, factor);
      EXPECT_LT(error_of(type_, encoded(type_, weights, importance_), weights, importance_), GetParam().ggml_error);
    }
  });
}

TEST_P(LowBit, ConstantsAndLoneOutliersSurvive) {
  // These two books have no constant entry near the scale at which the search looks. llama.cpp's error is higher.
  const double tolerance = type_ == TensorType::IQ2_XXS ? 0.34 : type_ == TensorType::IQ3_S ? 0.15 : 0.01;
  Values outliers(kCount);
  for (size_t i = 0; i < kCount; i += 257) outliers[i] = i % 2 == 0 ? kLargestWeight : -1;
  test::on_every_target([&] {
    for (const float constant : {-0.25F, kLargestWeight}) {
      const Values weights(kCount, constant);
      EXPECT_LT(error_of(type_, encoded(type_, weights, importance_), weights), tolerance) << constant;
    }
    // The code-book types have no zero, so a scale that fits an outlier is too large for its neighbours.
    const Values back = decoded(type_, encoded(type_, outliers, even_));
    double least = 1, most = 1;
    for (size_t i = 0; i < kCount; i += 257) {
      least = std::min<double>(least, back[i] / outliers[i]);
      most = std::max<double>(most, back[i] / outliers[i]);
    }
    EXPECT_GT(least, 0.5);
    EXPECT_LT(most, 1.01);
  });
}

INSTANTIATE_TEST_SUITE_P(, LowBit, testing::ValuesIn(kTypes),
                         [](const auto& each) { return std::string(name_of(each.param.type)); });

TEST(Ternary, WithoutImportanceTheBytesAreLlamaCpps) {
  Values weights = bell_weights();
  std::ranges::copy(Values{1, 0.5F, -0.5F, 0.49999997F, -0.49999997F}, weights.begin());  // halves round outward
  test::on_every_target([&] {
    EXPECT_EQ(fnv_hash(encoded(TensorType::TQ1_0, weights)), 0x690a98076b8471b4U);
    EXPECT_EQ(fnv_hash(encoded(TensorType::TQ2_0, weights)), 0xe81e89c970673579U);
  });
}

TEST(Ternary, TernaryWeightsAreExactWithOrWithoutImportance) {
  std::mt19937 random(4);
  Values weights(8 * kCount);
  for (float& weight : weights) weight = 0.046875F * (static_cast<float>(random() % 3) - 1);
  test::on_every_target([&] {
    for (const TensorType type : {TensorType::TQ1_0, TensorType::TQ2_0}) {
      EXPECT_EQ(decoded(type, encoded(type, weights)), weights);
      EXPECT_EQ(decoded(type, encoded(type, weights, uneven_importance())), weights);
    }
  });
}

}  // namespace
}  // namespace togguf::quant
