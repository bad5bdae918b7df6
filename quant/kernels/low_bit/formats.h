#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "quant/kernels/low_bit/code_books.h"

namespace togguf::quant::low_bit {

inline constexpr size_t kBlockWeights = 256;
inline constexpr size_t kBlockOctets = kBlockWeights / 8;

// Of a block's greatest importance. Weights that nothing seemed to use are still kept as well as they can be.
inline constexpr float kLeastImportance = 1e-6f;

// IQ1 adds this to every value of an entry, or subtracts it.
inline constexpr float kShift = 0.125f;

// A block of any code-book type, unpacked. A weight is  d * d_factor * (2 * scales[s] + 1) * value,  where the value
// is its entry's, with its sign or its shift.
struct Fields {
  uint16_t d = 0;                             // F16
  std::array<uint8_t, 16> scales{};           // one for each sub-block
  std::array<uint16_t, 64> entries{};         // one for each group of 8 or 4 weights
  std::array<uint8_t, kBlockOctets> signs{};  // a bit for each negative weight; in IQ1, 1 for a negative shift
};

enum class Signs {
  kFree,
  kEven,           // seven are stored, and the eighth makes the number of negative weights even
  kOctetShift,     // none; the entries are signed, and each is shifted up or down
  kSubBlockShift,  // the same, with one direction for a whole sub-block
};

struct Format {
  const CodeBook& (*book)();
  size_t sub_block_weights;
  int top_scale;
  float d_factor;
  Signs signs;
  void (*pack)(const Fields& fields, uint8_t* block);
  Fields (*unpack)(const uint8_t* block);

  bool shifted() const { return signs == Signs::kOctetShift || signs == Signs::kSubBlockShift; }
};

extern const Format kIq1S, kIq1M, kIq2Xxs, kIq2Xs, kIq2S, kIq3Xxs, kIq3S;

}  // namespace togguf::quant::low_bit
