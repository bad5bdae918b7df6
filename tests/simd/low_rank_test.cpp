#include "simd/low_rank.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <vector>

#include "simd/floats.h"
#include "simd/target.h"
#include "tests/simd/targets.h"

namespace togguf::test {
namespace {

bool target_fuses() { return simd::target_name().starts_with("AVX") || simd::target_name().starts_with("NEON"); }

std::vector<float> normal_numbers(std::mt19937& random, size_t count) {
  std::vector<float> numbers(count);
  std::ranges::generate(numbers, [&] { return std::normal_distribution<float>()(random); });
  return numbers;
}

TEST(LowRank, EveryTargetWithFmaGivesTheBitsOfOneChainOfProducts) {
  constexpr size_t kWidth = simd::kPanelColumns;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (size_t count = 1; count < 16; ++count) {
    const size_t rank = 1 + random() % 20;
    const size_t columns = count % 5 == 0 ? 2 * kWidth : 1 + random() % 200;
    const size_t pitch = columns + 1;  // the last of each line must stay as it is
    const std::vector<float> factors = normal_numbers(random, count * rank);
    const std::vector<float> panels = normal_numbers(random, (columns + kWidth) * rank);
    std::vector<float> base = normal_numbers(random, count * pitch);
    std::vector<std::byte> narrow(2 * base.size() + 1);  // one more, to misalign it
    simd::narrow_to_bf16(base.data(), base.size(), &narrow[1]);
    simd::widen_bf16(&narrow[1], base.size(), base.data());
    std::vector<float> expected = base;
    for (size_t i = 0; i < count * columns; ++i) {
      const size_t line = i / columns;
      const size_t column = i % columns;
      float sum = 0;
      for (size_t k = 0; k < rank; ++k) {
        sum = std::fma(factors[line * rank + k], panels[(column / kWidth * rank + k) * kWidth + column % kWidth], sum);
      }
      expected[line * pitch + column] = std::fma(0.3F, sum, base[line * pitch + column]);
    }
    on_every_target([&] {
      std::vector<float> found = base;
      std::vector<float*> lines(count);
      for (size_t line = 0; line < count; ++line) lines[line] = &found[line * pitch];
      simd::add_low_rank({factors.data(), panels.data(), rank, columns, 0.3F}, lines);
      for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], target_fuses() ? 0 : 1e-5) << i;

      const std::vector<float> from_floats = found;
      std::vector<const std::byte*> stored(count);
      for (size_t line = 0; line < count; ++line) {
        stored[line] = &narrow[1 + 2 * line * pitch];
        std::fill_n(lines[line], columns, 0.0F);
      }
      simd::add_low_rank_to_bf16({factors.data(), panels.data(), rank, columns, 0.3F}, stored, lines);
      ASSERT_EQ(found, from_floats);
    });
  }
}

TEST(LowRank, ANormDoesNotDependOnTheVectorWidth) {
  std::mt19937 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  for (const size_t count : {1, 63, 64, 1000, 14336}) {
    const std::vector<float> values = normal_numbers(random, count);
    double squares = 0;
    for (const double value : values) squares += value * value;
    std::set<float> norms;
    on_every_target([&] {
      const float norm = simd::euclidean_norm(values);
      EXPECT_NEAR(norm / std::sqrt(squares), 1, 1e-6);
      if (target_fuses()) norms.insert(norm);
    });
    EXPECT_LE(norms.size(), 1);
  }
}

}  // namespace
}  // namespace togguf::test
