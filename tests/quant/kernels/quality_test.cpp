// How close the 2- to 8-bit types come.
#include <algorithm>
#include <cmath>

#include "tests/quant/kernels/samples.h"

namespace togguf::quant::testing {
namespace {

struct Bar {
  TensorType type;
  // relative_error() of ggml's quantizer on the sample below (llama.cpp build 9222), rounded up.
  double plain;
  double weighted;
};

constexpr Bar kBars[] = {
    {TensorType::Q4_0, 0.088728, 0.080871},   {TensorType::Q4_1, 0.077993, 0.063577},
    {TensorType::Q5_0, 0.044313, 0.040029},   {TensorType::Q5_1, 0.037861, 0.030753},
    {TensorType::Q8_0, 0.005517, 0.005522},   {TensorType::Q2_K, 0.296609, 0.235741},
    {TensorType::Q3_K, 0.153223, 0.137253},   {TensorType::Q4_K, 0.071479, 0.064806},
    {TensorType::Q5_K, 0.036231, 0.033140},   {TensorType::Q6_K, 0.017988, 0.016467},
    {TensorType::IQ4_NL, 0.077040, 0.071028}, {TensorType::IQ4_XS, 0.077950, 0.072274},
    {TensorType::MXFP4, 0.114367, 0.114119},
};

class Quality : public ::testing::TestWithParam<Bar> {
 protected:
  double error(const Values& weights, const Values& importance = {}) const {
    return relative_error(weights, decode(GetParam().type, encode(GetParam().type, weights, importance)), importance);
  }
};

INSTANTIATE_TEST_SUITE_P(Codec, Quality, ::testing::ValuesIn(kBars),
                         [](const auto& bar) { return std::string(name_of(bar.param.type)); });

TEST_P(Quality, ErrorIsNoHigherThanGgmls) {
  const Values weights = bell_weights(32768, 5);
  on_every_target([&](bool) {
    EXPECT_LE(error(weights), GetParam().plain);
    EXPECT_LE(error(weights, skewed_importance(1024, 6)), GetParam().weighted);
  });
}

TEST_P(Quality, TinyAndHugeWeightsDoAsWell) {
  for (const float factor : {0x1p-5F, 0x1p18F}) {
    Values weights = bell_weights(8192, 7);
    for (float& weight : weights) weight *= factor;
    on_every_target([&](bool) {
      EXPECT_LE(error(weights), 1.2 * GetParam().plain) << factor;
      EXPECT_LE(error(weights, skewed_importance(1024, 6)), 1.2 * GetParam().weighted) << factor;
    });
  }
}

TEST_P(Quality, ConstantsOutliersAndSignsSurvive) {
  for (const float size : {0.03F, -0.03F, 1.0F, -1.0F, kLargestWeight, -kLargestWeight}) {
    Values outlier(256);
    outlier[100] = size;
    Values signs = bell_weights(256, 8);
    for (float& weight : signs) weight = std::copysign(size, weight);
    on_every_target([&](bool) {
      for (const Values& importance : {Values(), skewed_importance(256, 9)}) {
        EXPECT_LE(error(Values(256, size), importance), GetParam().plain / 2) << size;
        EXPECT_LE(error(outlier, importance), GetParam().plain) << size;
        EXPECT_LE(error(signs, importance), GetParam().plain) << size;
      }
    });
  }
}

TEST_P(Quality, EvenImportanceOfAnySizeIsAsGoodAsNone) {
  const Values weights = bell_weights(8192, 10);
  on_every_target([&](bool) {
    for (const float level : {0.0F, 0x1p-149F, 1.0F, 0x1p127F}) {
      const Values decoded = decode(GetParam().type, encode(GetParam().type, weights, Values(256, level)));
      EXPECT_LE(relative_error(weights, decoded), 1.02 * error(weights)) << level;
    }
  });
}

TEST_P(Quality, WeightsOfNoImportanceAreStillKept) {
  const Values weights = bell_weights(8192, 11);
  Values importance(256);
  for (size_t i = 0; i < importance.size(); i += 20) importance[i] = 1;
  on_every_target([&](bool) {
    const Values decoded = decode(GetParam().type, encode(GetParam().type, weights, importance));
    // They may be clipped for the sake of the others, which shows most in the finest types.
    EXPECT_LE(relative_error(weights, decoded), std::max(2 * GetParam().plain, 0.06));
  });
}

TEST(Importance, ColumnThatOutweighsTheRestIsKeptClosely) {
  const Values weights = bell_weights(16384, 16);
  Values importance(256, 1);
  importance[77] = 1e7F;
  on_every_target([&](bool) {
    for (const TensorType type : {TensorType::Q4_K, TensorType::Q5_K, TensorType::Q6_K}) {
      const Values decoded = decode(type, encode(type, weights, importance));
      EXPECT_LE(relative_error(weights, decoded, importance), 0.005) << name_of(type);
    }
  });
}

TEST(Importance, HugeWeightThatNothingMeetsLeavesItsNeighboursTheirLevels) {
  using enum TensorType;
  Values importance = skewed_importance(512, 6);
  importance[7] = importance[300] = 0;
  const Values ordinary = bell_weights(8192, 18);
  for (const float size : {20.0F, -20.0F, 3.0F}) {
    Values weights = ordinary;
    for (size_t row = 0; row < weights.size(); row += 512) weights[row + 7] = weights[row + 300] = size;
    on_every_target([&](bool) {
      for (const TensorType type : {Q3_K, Q4_K, Q5_K, Q6_K, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL, IQ4_XS}) {
        const double usual = relative_error(ordinary, decode(type, encode(type, ordinary, importance)), importance);
        const double error = relative_error(weights, decode(type, encode(type, weights, importance)), importance);
        EXPECT_LE(error, std::max(2 * usual, 0.25)) << name_of(type) << " " << size;
      }
    });
  }
}

TEST(Ternary, WeightsStayWhatTheyAreInQ2K) {
  Values weights = bell_weights(8192, 19);
  for (float& weight : weights) weight = std::abs(weight) < 0.008F ? 0 : std::copysign(0.03F, weight);
  on_every_target([&](bool) {
    for (const Values& importance : {Values(), skewed_importance(512, 6)}) {
      const Values decoded = decode(TensorType::Q2_K, encode(TensorType::Q2_K, weights, importance));
      EXPECT_LE(relative_error(weights, decoded, importance), 0.005);
    }
  });
}

TEST(SignTypes, KeepTheWeightsOfAModelTrainedForThem) {
  Values signs = bell_weights(4096, 17);
  Values ternary = signs;
  for (size_t i = 0; i < signs.size(); ++i) {
    const size_t block = i / 128;
    signs[i] = std::copysign(static_cast<float>(1 + block) / 512, signs[i]);
    ternary[i] = std::abs(ternary[i]) < 0.01F ? 0 : signs[i];
  }
  on_every_target([&](bool) {
    EXPECT_TRUE(decode(TensorType::Q1_0, encode(TensorType::Q1_0, signs)) == signs);
    EXPECT_TRUE(decode(TensorType::Q2_0, encode(TensorType::Q2_0, ternary)) == ternary);
  });
}

TEST(Mxfp4, ValuesThatWereMxfp4AreKept) {
  constexpr float kMagnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  Values weights;
  for (int exponent = -126; exponent < 14; ++exponent) {
    const int used = 1 + (exponent & 7);
    for (int i = 0; i < 32; ++i) weights.push_back(std::ldexp(kMagnitudes[i % used], exponent) * (i % 3 == 0 ? -1 : 1));
  }
  on_every_target([&](bool) {
    EXPECT_TRUE(decode(TensorType::MXFP4, encode(TensorType::MXFP4, weights)) == weights);
    EXPECT_TRUE(decode(TensorType::MXFP4, encode(TensorType::MXFP4, weights, skewed_importance(32, 1))) == weights);
  });
}

}  // namespace
}  // namespace togguf::quant::testing
