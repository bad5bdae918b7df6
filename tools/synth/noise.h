#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace togguf::tools {

// What a tensor holds. Codes times their scales come out like `weights`: a bell curve about 0.02 wide, with outliers.
enum class Noise {
  weights,  // BF16
  norms,    // BF16, near 1
  biases,   // F32
  fp8_codes,
  fp8_scales,  // F32
  int4_codes,
  int4_scales,  // BF16
  mxfp4_codes,
  mxfp4_scales,
  mxfp8_scales,
  nvfp4_scales,  // E4M3, about 220
};

// Makes noise at the speed of a copy, from windows of a small pool with fresh signs. Thread-safe.
class NoiseSource {
 public:
  NoiseSource();

  // The bytes depend only on `kind` and `seed`.
  void fill(Noise kind, uint64_t seed, std::span<std::byte> out) const;

 private:
  struct Pool {
    std::vector<std::byte> bytes;
    uint64_t signs;  // the bits of a word that may be flipped together with no change to the distribution
  };
  std::vector<Pool> pools_;
};

// SplitMix64: the same numbers on every platform, unlike the standard library's distributions.
inline uint64_t scramble(uint64_t value) {
  value += 0x9E3779B97F4A7C15;
  value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9;
  value = (value ^ value >> 27) * 0x94D049BB133111EB;
  return value ^ value >> 31;
}

}  // namespace togguf::tools
