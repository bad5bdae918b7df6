#include "quant/kernels/feedback/feedback.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quant/importance/damping.h"
#include "tests/quant/kernels/samples.h"

namespace togguf::quant::testing {
namespace {

// Inputs of which three quarters of the variance comes from four shared causes, as exact fractions. Spans are
// independent of each other.
class CorrelatedInputs {
 public:
  static constexpr size_t kCauses = 4;
  static constexpr float kFloor = 0.1F;

  CorrelatedInputs(size_t length, size_t span, uint64_t seed, float shared = 0.75F)
      : importance(skewed_importance(length, seed)),
        span_(span),
        shared_(shared),
        loads_(bell_weights(length * kCauses, seed)) {
    for (float& load : loads_) load = load < 0 ? -0.5F : 0.5F;
    gains = damping_gains(importance, kFloor);
    for (size_t first = 0; first < length; first += span) {
      SpanFactor& part = factor.emplace_back(std::span(importance).subspan(first, std::min(span, length - first)));
      for (size_t unit = 0; unit < part.units(); ++unit) {
        Values rows;
        for (size_t i = unit * kUnit; i < (unit + 1) * kUnit; ++i) {
          for (size_t j = 0; j < i; ++j) rows.push_back(correlation(first + i, first + j));
        }
        part.add_correlations(unit, rows.data(), &gains[first]);
      }
      EXPECT_TRUE(part.finish());
    }
  }

  float correlation(size_t i, size_t j) const {
    return shared_ *
           std::inner_product(&loads_[i * kCauses], &loads_[i * kCauses] + kCauses, &loads_[j * kCauses], 0.0F);
  }

  // The mean square of the error in each row's product with the inputs, summed.
  double loss(const Values& weights, const Values& decoded) const {
    double total = 0;
    for (size_t row = 0; row < weights.size(); row += importance.size()) {
      std::vector<double> causes(kCauses * factor.size());
      for (size_t i = 0; i < importance.size(); ++i) {
        const double error = (weights[row + i] - decoded[row + i]) * std::sqrt(double{importance[i]});
        total += (1 - shared_) * error * error;
        for (size_t k = 0; k < kCauses; ++k) causes[i / span_ * kCauses + k] += error * loads_[i * kCauses + k];
      }
      total += shared_ * std::inner_product(causes.begin(), causes.end(), causes.begin(), 0.0);
    }
    return total;
  }

  Bytes encode(TensorType type, std::span<const float> weights) const {
    constexpr size_t kMargin = 65;
    Bytes padded(byte_size(type, weights.size()) + 2 * kMargin, std::byte{0xA5});
    quantize_with_feedback(type, {weights.data(), weights.size() / importance.size(), importance.size()},
                           make_feedback(factor, importance, kFloor), padded.data() + kMargin);
    EXPECT_TRUE(std::equal(padded.begin(), padded.begin() + kMargin, padded.rbegin()));
    return {padded.begin() + kMargin, padded.end() - kMargin};
  }

  Values importance;
  Values gains;
  Factor factor;

 private:
  size_t span_;
  float shared_;
  Values loads_;
};

std::vector<TensorType> feedback_types() {
  std::vector<TensorType> types = quantized_types();
  std::erase_if(types, [](TensorType type) { return !takes_feedback(type); });
  return types;
}

TEST(Feedback, EveryTypeOfUnderSevenBitsTakesIt) {
  for (const TensorType type : quantized_types()) {
    EXPECT_EQ(takes_feedback(type), 8 * byte_size(type, 256) < uint64_t{7} * 256) << name_of(type);
  }
}

TEST(Feedback, TheFactorTurnsAnyErrorsLossIntoASumOfSquaredMisses) {
  constexpr size_t kLength = 7 * kUnit;
  const CorrelatedInputs inputs(kLength, kLength, 1);
  const SpanFactor& factor = inputs.factor.front();
  const Values errors = bell_weights(kLength, 2);
  double loss = 0;
  for (size_t i = 0; i < kLength; ++i) {
    for (size_t j = 0; j < kLength; ++j) {
      loss += errors[i] * errors[j] * (i == j ? 1 : inputs.gains[i] * inputs.gains[j] * inputs.correlation(i, j));
    }
  }
  double squares = 0;
  Values earlier;
  for (size_t turn = 0; turn < factor.units(); ++turn) {
    const size_t first = kUnit * factor.unit_at(turn);
    std::vector<double> misses(&errors[first], &errors[first] + kUnit);
    for (size_t j = 0; j < kUnit; ++j) {
      for (size_t i = 0; i < earlier.size(); ++i) misses[j] += earlier[i] * factor.across(turn)[i][j];
      for (size_t i = 0; i < j; ++i) misses[j] -= misses[i] * factor.within(turn)[i][j];
      squares += factor.own_shares()[first + j] * misses[j] * misses[j];
    }
    earlier.insert(earlier.end(), &errors[first], &errors[first] + kUnit);
  }
  EXPECT_NEAR(squares / loss, 1, 1e-4);
}

TEST(Feedback, ImpossibleCorrelationsHaveNoFactor) {
  const Values ones(2 * kUnit, 1);
  for (const float correlation : {-0.5F, 2.0F, NAN, INFINITY}) {
    SpanFactor factor(ones);
    factor.add_correlations(1, Values(2 * kUnit * kUnit, correlation).data(), ones.data());
    EXPECT_FALSE(factor.finish()) << correlation;
  }
}

TEST(Feedback, CutsTheErrorOfProductsWithCorrelatedInputsAndCostsNothingWithOthers) {
  const Values weights = bell_weights(size_t{70} * 768, 3);
  for (const auto& [shared, limit] : {std::pair(0.75F, 0.5), std::pair(0.0F, 1.03)}) {
    const CorrelatedInputs inputs(768, 512, 4, shared);
    for (const TensorType type : feedback_types()) {
      const double without = inputs.loss(weights, decode(type, encode(type, weights, inputs.importance)));
      EXPECT_LT(inputs.loss(weights, decode(type, inputs.encode(type, weights))) / without, limit) << name_of(type);
    }
  }
}

TEST(Feedback, ARowsBytesDependOnNeitherItsNeighboursNorTheCpu) {
  constexpr size_t kLength = 512;
  Values weights = bell_weights(67 * kLength, 5);
  for (size_t i = 0; i < 2048; ++i)
    weights[i] = i / 32 % 3 == 0 ? weights[i] * 0 : std::ldexp(weights[i], -int(i / 64));
  const CorrelatedInputs first(kLength, 256, 6);
  for (const TensorType type : feedback_types()) {
    const Bytes whole = first.encode(type, weights);
    Bytes joined = first.encode(type, std::span(weights).first(kLength));
    for (const std::byte byte : first.encode(type, std::span(weights).subspan(kLength))) joined.push_back(byte);
    EXPECT_TRUE(joined == whole) << name_of(type);
    on_every_target([&](bool fused) {
      if (!fused) return;
      EXPECT_TRUE(CorrelatedInputs(kLength, 256, 6).encode(type, weights) == whole) << name_of(type);
    });
  }
}

TEST(Feedback, ZerosStayZerosAndExtremesStayFinite) {
  CorrelatedInputs inputs(768, 768, 7);
  for (const float scale : {0x1p-100F, 1.0F, 0x1p18F}) {
    Values weights = bell_weights(size_t{3} * 768, 8);
    for (float& weight : weights) weight *= scale;
    std::fill_n(weights.begin() + 256, 256, 0.0F);
    for (const TensorType type : feedback_types()) {
      const Values decoded = decode(type, inputs.encode(type, weights));
      EXPECT_TRUE(std::ranges::all_of(decoded, [](float value) { return std::isfinite(value); })) << name_of(type);
      EXPECT_EQ(std::count(&decoded[256], &decoded[512], 0.0F), 256) << name_of(type) << " at " << scale;
    }
  }
}

TEST(Feedback, WeightsThatATrainedInTypeHoldsExactlyStayExact) {
  const CorrelatedInputs inputs(512, 512, 9);
  using enum TensorType;
  for (const TensorType type : {TQ1_0, TQ2_0, Q1_0, Q2_0, MXFP4}) {
    const Values exact = decode(type, encode(type, bell_weights(size_t{5} * 512, 10)));
    EXPECT_TRUE(decode(type, inputs.encode(type, exact)) == exact) << name_of(type);
  }
}

}  // namespace
}  // namespace togguf::quant::testing
