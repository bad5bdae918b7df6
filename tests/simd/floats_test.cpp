#include "simd/floats.h"

#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "tests/simd/targets.h"

namespace togguf::simd {
namespace {

struct HalfFormat {
  int exponent_bits;
  int mantissa_bits;
  void (*widen)(const std::byte*, size_t, float*);
  void (*narrow)(const float*, size_t, std::byte*);

  uint32_t infinity() const { return ((1U << exponent_bits) - 1) << mantissa_bits; }
  float value(uint32_t code) const {
    if ((code & 0x7FFF) < infinity()) return test::small_float(code, exponent_bits, mantissa_bits);
    return (code & 0x7FFF) > infinity() ? NAN : code >> 15 ? -INFINITY : INFINITY;
  }
  std::vector<uint16_t> narrowed(const std::vector<float>& values) const {
    std::vector<uint16_t> codes(values.size());
    narrow(values.data(), values.size(), std::as_writable_bytes(std::span(codes)).data());
    return codes;
  }
};
constexpr HalfFormat kHalfFormats[] = {{5, 10, widen_f16, narrow_to_f16}, {8, 7, widen_bf16, narrow_to_bf16}};

TEST(Floats, EveryHalfWidensExactlyAndNarrowsBack) {
  std::vector<uint16_t> codes(65536 + 7);  // with a tail that fills no vector
  std::iota(codes.begin(), codes.end(), 0);
  test::on_every_target([&] {
    for (const HalfFormat& format : kHalfFormats) {
      std::vector<float> values(codes.size());
      format.widen(std::as_bytes(std::span(codes)).data(), codes.size(), values.data());
      const std::vector<uint16_t> back = format.narrowed(values);
      for (size_t i = 0; i < codes.size(); ++i) {
        ASSERT_TRUE(test::same_float(values[i], format.value(codes[i]))) << codes[i];
        const uint32_t quiet = std::isnan(values[i]) ? 1U << (format.mantissa_bits - 1) : 0;
        ASSERT_EQ(back[i], codes[i] | quiet);
      }
    }
  });
}

TEST(Floats, NarrowingRoundsToNearestAndTiesToEvenAtEveryMidpoint) {
  for (const HalfFormat& format : kHalfFormats) {
    std::vector<float> values;
    std::vector<uint16_t> expected;
    for (uint32_t code = 0; code < format.infinity(); ++code) {
      const float step = format.value(code | 1) - format.value(code & ~1U);
      const float middle = format.value(code) + step / 2;
      values.insert(values.end(), {std::nextafter(middle, 0.0F), -middle, std::nextafter(middle, INFINITY)});
      for (const uint32_t rounded : {code, 0x8000 | (code + code % 2), code + 1}) expected.push_back(rounded);
    }
    values.insert(values.end(), {std::numeric_limits<float>::max(), std::bit_cast<float>(0x7F800001)});
    expected.push_back(format.infinity());
    expected.push_back(format.infinity() | 1U << (format.mantissa_bits - 1));
    test::on_every_target([&] { EXPECT_EQ(format.narrowed(values), expected); });
  }
}

TEST(Floats, TheLargestMagnitudeOrANanIsFoundAtAnyPosition) {
  test::on_every_target([] {
    EXPECT_EQ(largest_magnitude(nullptr, 0), 0);
    for (size_t at = 0; at < 75; ++at) {
      std::vector<float> values(75, 2);
      values[at] = -3;
      EXPECT_EQ(largest_magnitude(values.data(), values.size()), 3);
      values[(at + 40) % 75] = INFINITY;
      values[at] = -NAN;
      EXPECT_TRUE(std::isnan(largest_magnitude(values.data(), values.size())));
    }
  });
}

}  // namespace
}  // namespace togguf::simd
