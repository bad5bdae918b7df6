#include "families/blocks/numpy_random.h"

#include <array>
#include <bit>
#include <cstddef>

namespace togguf::families {
namespace {

// A hash whose key changes with each use.
struct SeedHash {
  uint32_t key;
  uint32_t step;

  uint32_t operator()(uint32_t value) {
    value ^= key;
    key *= step;
    value *= key;
    return value ^ value >> 16;
  }
};

// SeedSequence(seed).generate_state(4, uint64), which is O'Neill's seed_seq_fe.
std::array<uint64_t, 4> spread_seed(uint32_t seed) {
  SeedHash absorb = {.key = 0x43b0d7e5, .step = 0x931e8875};
  std::array<uint32_t, 4> pool = {seed};
  for (uint32_t& word : pool) word = absorb(word);
  for (const uint32_t& from : pool) {
    for (uint32_t& to : pool) {
      if (&from == &to) continue;
      to = 0xca01f9dd * to - 0x4973f715 * absorb(from);
      to ^= to >> 16;
    }
  }
  SeedHash emit = {.key = 0x8b51f9dd, .step = 0x58f38ded};
  std::array<uint64_t, 4> words = {};
  for (size_t half = 0; half < 8; ++half) words[half / 2] |= uint64_t{emit(pool[half % 4])} << (half % 2 * 32);
  return words;
}

}  // namespace

NumpyRandom::NumpyRandom(uint32_t seed) {
  const std::array<uint64_t, 4> words = spread_seed(seed);
  increment_ = (Wide{words[2]} << 64 | words[3]) << 1 | 1;
  state_ = increment_ + (Wide{words[0]} << 64 | words[1]);
  next();
}

// PCG XSL RR 128/64.
uint64_t NumpyRandom::next() {
  constexpr Wide kMultiplier = Wide{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645;
  state_ = state_ * kMultiplier + increment_;
  return std::rotr(static_cast<uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
}

// Lemire's method.
uint64_t NumpyRandom::below(uint64_t bound) {
  Wide product = 0;
  do {
    product = Wide{next()} * bound;
  } while (static_cast<uint64_t>(product) < -bound % bound);
  return static_cast<uint64_t>(product >> 64);
}

}  // namespace togguf::families
