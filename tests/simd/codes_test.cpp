#include "simd/codes.h"

#include <vector>

#include "tests/simd/targets.h"

namespace togguf::simd {
namespace {

std::vector<std::byte> counting_bytes(size_t count) {
  std::vector<std::byte> bytes(count);
  for (size_t i = 0; i < count; ++i) bytes[i] = static_cast<std::byte>(i * 37 % 256);
  return bytes;
}

float value_of(Code code, uint32_t byte) {
  const uint32_t magnitude = byte & 0x7F;
  if (code == Code::e4m3) return magnitude == 0x7F ? NAN : test::small_float(byte, 4, 3);
  if (code == Code::e5m2 && magnitude >= 0x7C) return magnitude > 0x7C ? NAN : byte >> 7 ? -INFINITY : INFINITY;
  if (code == Code::e5m2) return test::small_float(byte, 5, 2);
  return code == Code::int8 ? static_cast<float>(static_cast<int8_t>(byte)) : static_cast<float>(byte);
}

TEST(Codes, EveryCodeGetsTheScaleAndZeroPointOfItsGroup) {
  constexpr size_t kCount = 517;
  std::vector<float> scales(kCount);
  std::vector<float> zeros(kCount);
  std::vector<int32_t> indices(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    scales[i] = 0.37F + static_cast<float>(i);
    zeros[i] = static_cast<float>(i % 17);
    indices[i] = static_cast<int32_t>(i * i % 23);
  }
  const Groups layouts[] = {{scales.data(), zeros.data(), 1, 0},
                            {scales.data(), zeros.data(), 3, 2},
                            {scales.data(), zeros.data(), 32, 5},
                            {scales.data(), zeros.data(), 16, 0},
                            {scales.data(), zeros.data(), 32, 0},
                            {scales.data(), zeros.data(), 128, 0},
                            {scales.data(), zeros.data(), 1000, 0},
                            {.scales = scales.data(), .zero_points = zeros.data(), .indices = indices.data()}};
  test::on_every_target([&] {
    for (const Code code : {Code::e4m3, Code::e5m2, Code::int8, Code::uint8}) {
      const std::vector<std::byte> codes = counting_bytes(kCount);
      for (const Groups& groups : layouts) {
        std::vector<float> out(kCount);
        scale_codes(code, codes.data(), kCount, groups, out.data());
        for (size_t i = 0; i < kCount; ++i) {
          const size_t group = groups.indices ? indices[i] : (i + groups.skipped) / groups.size;
          const float value = value_of(code, std::to_integer<uint32_t>(codes[i]));
          const float expected = (code == Code::uint8 ? value - zeros[group] : value) * scales[group];
          ASSERT_TRUE(test::same_float(out[i], expected)) << static_cast<int>(code) << " at " << i << ": " << out[i];
        }
      }
    }
  });
}

TEST(Codes, EveryByteUnpacksLowestBitsFirst) {
  const std::vector<std::byte> packed = counting_bytes(256 + 31);
  test::on_every_target([&] {
    for (const uint32_t bits : {2, 4}) {
      std::vector<std::byte> codes(packed.size() * 8 / bits);
      unpack_codes(bits, packed.data(), packed.size(), codes.data());
      for (size_t i = 0; i < codes.size(); ++i) {
        ASSERT_EQ(codes[i], packed[i * bits / 8] >> (i * bits % 8) & static_cast<std::byte>((1 << bits) - 1));
      }
    }
  });
}

TEST(Codes, EveryE2m1CodeBecomesTheE5m2OfItsValue) {
  const std::vector<std::byte> packed = counting_bytes(256 + 31);
  test::on_every_target([&] {
    std::vector<std::byte> both(2 * packed.size());
    std::vector<std::byte> picked(packed.size());
    unpack_e2m1(packed.data(), packed.size(), both.data());
    for (const uint32_t half : {0, 1}) {
      pick_e2m1(packed.data(), packed.size(), 4 * half, picked.data());
      for (size_t i = 0; i < packed.size(); ++i) {
        const float expected = test::small_float(std::to_integer<uint32_t>(packed[i] >> 4 * half) & 15, 2, 1);
        ASSERT_TRUE(test::same_float(value_of(Code::e5m2, std::to_integer<uint32_t>(picked[i])), expected)) << i;
        ASSERT_EQ(both[2 * i + half], picked[i]);
      }
    }
  });
}

TEST(Codes, EveryEightBitScaleWidensToItsValue) {
  const std::vector<std::byte> bytes = counting_bytes(256 + 3);
  test::on_every_target([&] {
    std::vector<float> e4m3(bytes.size());
    std::vector<float> e8m0(bytes.size());
    widen_e4m3(bytes.data(), bytes.size(), e4m3.data());
    widen_e8m0(bytes.data(), bytes.size(), e8m0.data());
    for (size_t i = 0; i < bytes.size(); ++i) {
      const auto code = std::to_integer<int>(bytes[i]);
      ASSERT_TRUE(test::same_float(e4m3[i], value_of(Code::e4m3, code))) << code;
      ASSERT_TRUE(test::same_float(e8m0[i], code == 255 ? NAN : std::ldexp(1.0F, code - 127))) << code;
    }
  });
}

TEST(Codes, RepackingPairsEachWeightWithTheOneSixteenOnAndSparesTheScales) {
  const std::vector<std::byte> packed = counting_bytes(17 * 16);
  const auto nibble = [&](size_t i) { return packed[i / 2] >> (i % 2 * 4) & std::byte{15}; };
  std::vector<std::byte> expected;
  for (size_t block = 0; block < 17; ++block) {
    expected.push_back(std::byte{7});
    for (size_t i = block * 32; i < block * 32 + 16; ++i) expected.push_back(nibble(i) | nibble(i + 16) << 4);
  }
  test::on_every_target([&] {
    std::vector<std::byte> out(expected.size(), std::byte{7});
    repack_nibbles(packed.data(), 17, out.data() + 1, 17);
    EXPECT_EQ(out, expected);
  });
}

}  // namespace
}  // namespace togguf::simd
