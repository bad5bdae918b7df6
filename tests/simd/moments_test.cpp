#include "simd/moments.h"

#include <algorithm>
#include <random>
#include <vector>

#include "simd/floats.h"
#include "simd/logits.h"
#include "tests/simd/targets.h"

namespace togguf::simd {
namespace {

std::vector<float> normal_floats(size_t count, float deviation, std::mt19937& random) {
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random);
  return values;
}

std::vector<float> outer_product_sums(const std::vector<const float*>& vectors, size_t first, size_t columns) {
  std::vector<float> sums(moments_size(columns));
  std::vector<float> pack(pack_size(columns), NAN);
  for (size_t start = 0; start < vectors.size(); start += kPackVectors) {
    const auto some = std::span(vectors).subspan(start, std::min(kPackVectors, vectors.size() - start));
    pack_vectors(some, first, columns, pack.data());
    for (size_t stripe = 0; stripe < stripe_count(columns); ++stripe) {
      add_outer_products(pack.data(), some.size(), columns, stripe, sums.data());
    }
  }
  return sums;
}

TEST(Moments, AreTheSumsOfProductsAtAnyWidthAndCount) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 8; ++trial) {
    const size_t first = random() % 5;
    const size_t columns = 1 + random() % 100;
    const size_t stride = first + columns;
    const std::vector<float> values = normal_floats((1 + random() % 300) * stride, 1, random);
    std::vector<const float*> vectors;
    for (size_t start = 0; start < values.size(); start += stride) vectors.push_back(&values[start]);
    test::on_every_target([&] {
      const std::vector<float> sums = outer_product_sums(vectors, first, columns);
      std::vector<double> squares(stride, 1);
      ASSERT_TRUE(add_squares(vectors, squares));
      for (size_t row = 0; row < columns; ++row) {
        for (size_t column = row % 3; column <= row; column += 3) {
          double expected = 0;
          for (const float* vector : vectors) expected += double{vector[first + row]} * vector[first + column];
          ASSERT_NEAR(sums[moment_index(columns, row, column)], expected, 1e-3);
          if (column == row) {
            ASSERT_NEAR(squares[first + row], 1 + expected, 1e-3);
          }
        }
      }
    });
  }
}

TEST(Moments, CorrelationsComeRowByRowAndADeadColumnHasNone) {
  const float values[2][4] = {{1, -2e6, 0, 3}, {1, -2e6, 0, 0}};
  std::vector<std::byte> halves(12);
  write_correlations(outer_product_sums({values[0], values[1]}, 0, 4).data(), 4, halves.data());
  float correlations[6];
  widen_f16(halves.data(), 6, correlations);
  const float expected[] = {-1, 0, 0, 0.7071F, -0.7071F, 0};
  for (size_t i = 0; i < 6; ++i) EXPECT_NEAR(correlations[i], expected[i], 1e-3) << i;
}

TEST(Moments, SquaresThatAreNoFiniteFloatsAreReported) {
  for (const float value : {NAN, INFINITY, 1e20F}) {
    std::vector<double> sums(1);
    EXPECT_FALSE(add_squares(std::vector{&value}, sums)) << value;
  }
}

std::vector<double> log_probabilities(const std::vector<float>& logits) {
  double sum = 0;
  for (const float logit : logits) sum += std::exp(double{logit});
  std::vector<double> result(logits.begin(), logits.end());
  for (double& value : result) value -= std::log(sum);
  return result;
}

TEST(Logits, DivergenceIsThatOfTheTextbookEvenWhenTiny) {
  std::mt19937 random(2);
  for (const float noise : {0.0F, 0.01F, 0.3F, 3.0F}) {
    const size_t count = 2 + random() % 3000;
    const std::vector<float> wanted = normal_floats(count, 4, random);
    std::vector<float> given = normal_floats(count, 1, random);
    for (size_t i = 0; i < count; ++i) given[i] = wanted[i] + noise * given[i] + 7;
    const std::vector<double> p = log_probabilities(wanted);
    const std::vector<double> q = log_probabilities(given);
    double expected = 0;
    for (size_t i = 0; i < count; ++i) expected += std::exp(p[i]) * (p[i] - q[i]);
    test::on_every_target([&] {
      std::vector<uint16_t> kept(count);
      narrow_logits(wanted, softmax_of(wanted), kept.data());
      const Softmax softmax = softmax_of(given);
      EXPECT_EQ(given[softmax.top], *std::ranges::max_element(given));
      EXPECT_NEAR(softmax.log_probability(given[1]), q[1], 1e-5);
      EXPECT_NEAR(kl_divergence(kept.data(), given, softmax), expected, 3e-7 + 1e-3 * noise * noise + 1e-4 * noise);
    });
  }
}

TEST(Logits, TokensThatAreRuledOutAreFineButNanAndInfinityAreNot) {
  test::on_every_target([] {
    const std::vector<float> logits = {-INFINITY, 1, 1};
    std::vector<uint16_t> kept(3);
    narrow_logits(logits, softmax_of(logits), kept.data());
    EXPECT_EQ(softmax_of(logits).top, 1U);
    EXPECT_NEAR(softmax_of(logits).log_sum, std::log(2), 1e-6);
    EXPECT_NEAR(kl_divergence(kept.data(), logits, softmax_of(logits)), 0, 1e-6);
    for (const float bad : {NAN, INFINITY}) EXPECT_FALSE(std::isfinite(softmax_of(std::vector{1.0F, bad}).log_sum));
  });
}

}  // namespace
}  // namespace togguf::simd
