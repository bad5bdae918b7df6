#include "tools/synth/noise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace togguf::tools {
namespace {

constexpr size_t kNoisePoolBytes = 64 << 10;
constexpr size_t kNoiseWindowBytes = 4 << 10;

// A sum of four uniform numbers, with unit variance. One in 64 is stretched, as in trained weights.
float bell_curve(uint64_t index) {
  const uint64_t bits = scramble(index);
  const uint64_t sum = (bits & 0x3FFF) + (bits >> 14 & 0x3FFF) + (bits >> 28 & 0x3FFF) + (bits >> 42 & 0x3FFF);
  return (static_cast<float>(sum) - 32766) / 9459 * (bits >> 58 == 0 ? 2.5F : 1);
}

uint32_t bf16_code(float value) { return std::bit_cast<uint32_t>(value) >> 16; }

// Of the magnitude: signs come later.
uint32_t e4m3_code(float value) {
  return (std::bit_cast<uint32_t>(std::clamp(std::abs(value), 0x1p-6F, 448.0F)) >> 20) - ((127 - 7) << 3);
}

uint32_t e2m1_code(float value) {
  constexpr std::array kMidpoints = {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.0F};
  return std::ranges::lower_bound(kMidpoints, std::abs(value)) - kMidpoints.begin();
}

uint32_t rounded_code(float value, float most) { return static_cast<uint32_t>(std::clamp(value + 0.5F, 0.0F, most)); }

struct NoiseRecipe {
  uint32_t bits;
  uint64_t signs;
  uint32_t (*code)(float bell);
};

// In the order of Noise.
constexpr std::array<NoiseRecipe, 11> kNoiseRecipes = {{
    {16, 0x8000800080008000, [](float bell) { return bf16_code(0.02F * bell); }},
    {16, 0, [](float bell) { return bf16_code(1 + 0.05F * bell); }},
    {32, 0, [](float bell) { return std::bit_cast<uint32_t>(0.02F * bell); }},
    {8, 0x8080808080808080, [](float bell) { return e4m3_code(80 * bell); }},
    {32, 0, [](float bell) { return std::bit_cast<uint32_t>(2.5e-4F * (1 + 0.1F * bell)); }},
    {4, 0, [](float bell) { return rounded_code(8 + 3 * bell, 15); }},
    {16, 0, [](float bell) { return bf16_code(0.007F * (1 + 0.1F * bell)); }},
    {4, 0x8888888888888888, [](float bell) { return e2m1_code(2.2F * bell); }},
    {8, 0, [](float bell) { return rounded_code(120 + 0.4F * bell, 254); }},
    {8, 0, [](float bell) { return rounded_code(115 + 0.4F * bell, 254); }},
    {8, 0, [](float bell) { return e4m3_code(220 * (1 + 0.2F * bell)); }},
}};

}  // namespace

NoiseSource::NoiseSource() {
  uint64_t index = 0;
  for (const NoiseRecipe& recipe : kNoiseRecipes) {
    std::vector<std::byte> bytes(kNoisePoolBytes + kNoiseWindowBytes);
    for (size_t at = 0; at < bytes.size(); at += sizeof(uint32_t)) {
      uint32_t word = 0;
      for (uint32_t bit = 0; bit < 32; bit += recipe.bits) word |= recipe.code(bell_curve(index++)) << bit;
      std::memcpy(&bytes[at], &word, sizeof word);
    }
    pools_.push_back({std::move(bytes), recipe.signs});
  }
}

void NoiseSource::fill(Noise kind, uint64_t seed, std::span<std::byte> out) const {
  const Pool& pool = pools_[static_cast<size_t>(kind)];
  uint64_t state = scramble(seed);
  uint64_t window[kNoiseWindowBytes / sizeof(uint64_t)];
  for (size_t at = 0; at < out.size(); at += sizeof window) {
    state = scramble(state);
    std::memcpy(window, &pool.bytes[state % (kNoisePoolBytes / 4) * 4], sizeof window);
    // Signs are at least four bits apart, so one random word serves four.
    for (size_t word = 0; word < std::size(window); word += 4) {
      const uint64_t random = scramble(state + word);
      for (size_t i = 0; i < 4; ++i) window[word + i] ^= random << i & pool.signs;
    }
    std::memcpy(&out[at], window, std::min(sizeof window, out.size() - at));
  }
}

}  // namespace togguf::tools
