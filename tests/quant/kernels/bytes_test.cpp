// Known answers. Those said to be ggml's came from llama.cpp build 9222, given the same input, and for
// NVFP4, F8_E4M3, Q1_0 and Q2_0 from build 12651.
#include <cmath>
#include <random>
#include <span>

#include "tests/quant/kernels/samples.h"

namespace togguf::quant::testing {
namespace {

struct KnownHash {
  TensorType type;
  uint64_t hash;
};

uint64_t fnv1a(std::span<const std::byte> bytes, uint64_t hash = 0xCBF29CE484222325) {
  for (const std::byte byte : bytes) hash = (hash ^ std::to_integer<uint64_t>(byte)) * 0x100000001B3;
  return hash;
}

TEST(KnownBytes, Q8TiesRoundAwayFromZero) {
  Values weights = {127, 0.5F, -0.5F, 2.5F, -2.5F, 0.49999997F, -126.5F};
  weights.resize(32);
  Bytes expected;
  for (const int byte : {0x00, 0x3C, 127, 1, -1, 3, -3, 0, -127}) expected.push_back(static_cast<std::byte>(byte));
  expected.resize(34);
  on_every_target([&](bool) { EXPECT_EQ(encode(TensorType::Q8_0, weights), expected); });
}

TEST(KnownBytes, EveryFp8CodeIsKeptAndItsTiesRoundToEven) {
  for (const int sign : {0, 0x80}) {
    Bytes codes;
    for (int code = 0; code < 0x7F; ++code) codes.push_back(static_cast<std::byte>(sign | code));
    on_every_target([&](bool) {
      const Values values = decode(TensorType::F8_E4M3, codes);
      EXPECT_EQ(std::abs(values.back()), kLargestE4m3);
      EXPECT_EQ(encode(TensorType::F8_E4M3, values), codes);
      Values ties;
      Bytes even;
      for (size_t i = 0; i + 1 < values.size(); ++i) {
        ties.push_back((values[i] + values[i + 1]) / 2);
        even.push_back(codes[i + i % 2]);
      }
      EXPECT_EQ(encode(TensorType::F8_E4M3, ties), even);
    });
  }
}

TEST(KnownBytes, RandomBlocksDecodeAsInGgml) {
  constexpr KnownHash kKnown[] = {
      {TensorType::Q4_0, 0xE2311C3DA8CC1BBF},    {TensorType::Q4_1, 0xDA79D354AC1478C3},
      {TensorType::Q5_0, 0x9FA7C58B8E10A5D3},    {TensorType::Q5_1, 0x78ABA5CBC2AB1006},
      {TensorType::Q8_0, 0x2075BC0259485EA5},    {TensorType::Q2_K, 0x84922B249C552F40},
      {TensorType::Q3_K, 0xCAE9306EB0F1CC58},    {TensorType::Q4_K, 0x0F8A45711AAE9DB7},
      {TensorType::Q5_K, 0x1EFE637B66CF77DC},    {TensorType::Q6_K, 0x17EB04CE0D8056E6},
      {TensorType::IQ4_NL, 0x379D5F7B3A353F36},  {TensorType::IQ4_XS, 0x49A47C6D64AE09D7},
      {TensorType::MXFP4, 0x9D66013CBE4660D0},   {TensorType::NVFP4, 0xAF55CE35F6591060},
      {TensorType::F8_E4M3, 0x4539AB58BCEFC1B2}, {TensorType::Q1_0, 0x313359285B6765A5},
      {TensorType::Q2_0, 0x9FBD075DBD251928},
  };
  for (const KnownHash& known : kKnown) {
    std::mt19937_64 random(12);
    Bytes blocks(byte_size(known.type, 2048));
    for (std::byte& byte : blocks) byte = static_cast<std::byte>(random() >> 56);
    on_every_target([&](bool) {
      Values decoded = decode(known.type, blocks);
      for (float& value : decoded) value = std::isfinite(value) ? value : 0;  // a NaN's bits vary by CPU
      EXPECT_EQ(fnv1a(std::as_bytes(std::span(decoded))), known.hash) << name_of(known.type);
    });
  }
}

TEST(KnownBytes, PlainRoundingEqualsGgmls) {
  constexpr KnownHash kKnown[] = {
      {TensorType::Q4_0, 0x28B1E1CF650017E4},    {TensorType::Q4_1, 0x8DF30D731FA95DD8},
      {TensorType::Q5_0, 0xA223A3B4CAD68EEC},    {TensorType::Q5_1, 0x288D0F4DC72F142D},
      {TensorType::Q8_0, 0xA8A5600B74DBF0B3},    {TensorType::NVFP4, 0xEF2264D243A907B4},
      {TensorType::F8_E4M3, 0x5237FB6B0BBA0C1E}, {TensorType::Q1_0, 0xF40D30B1ED3F1FB3},
      {TensorType::Q2_0, 0x9947B384E216298F},
  };
  // Ordinary weights; small integers, for ties and zeros of both signs; then blocks from huge down to subnormal.
  Values weights = bell_weights(8192, 13);
  for (int i = 0; i < 2048; ++i) {
    weights[4096 + i] = std::trunc(weights[4096 + i] * 256);
    weights[6144 + i] = std::ldexp(weights[6144 + i], 17 - i / 32 * 5 / 2);
  }
  on_every_target([&](bool) {
    for (const KnownHash& known : kKnown)
      EXPECT_EQ(fnv1a(encode(known.type, weights)), known.hash) << name_of(known.type);
  });
}

// These are togguf's own. They show that CPUs agree, and must be renewed when a search changes.
TEST(KnownBytes, SearchesGiveTheSameBytesOnEveryCpuWithFma) {
  constexpr KnownHash kKnown[] = {
      {TensorType::Q4_0, 0x8E6C6F9ECD263F22},   {TensorType::Q4_1, 0xAFC2F94109289E77},
      {TensorType::Q5_0, 0x765456E40265D6DB},   {TensorType::Q5_1, 0xE5472C7194B1D6F0},
      {TensorType::Q2_K, 0x3BE3018E99D6B3FC},   {TensorType::Q3_K, 0x739E5FC55DE59AD6},
      {TensorType::Q4_K, 0x9DB445A4CF3CFB36},   {TensorType::Q5_K, 0xB839FF03854B197B},
      {TensorType::Q6_K, 0x43CD071F0CA84EDD},   {TensorType::IQ4_NL, 0x79D1160B4CC6BBE2},
      {TensorType::IQ4_XS, 0x234D8631F7257C06}, {TensorType::MXFP4, 0x6E650E0D6D25BCAF},
  };
  Values weights = bell_weights(19 * 768, 14);
  for (size_t i = 0; i < 2048; ++i)
    weights[i] = i / 32 % 3 == 0 ? weights[i] * 0 : std::ldexp(weights[i], -int(i / 64));
  const Values importance = skewed_importance(768, 15);
  on_every_target([&](bool fused) {
    if (!fused) return;
    for (const KnownHash& known : kKnown) {
      const uint64_t hash = fnv1a(encode(known.type, weights, importance), fnv1a(encode(known.type, weights)));
      EXPECT_EQ(hash, known.hash) << name_of(known.type) << " now gives 0x" << std::hex << std::uppercase << hash;
    }
  });
}

}  // namespace
}  // namespace togguf::quant::testing
