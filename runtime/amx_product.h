#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

// BF16 matrices times floats on Intel's AMX, which ggml uses only for integers. As in ggml, the floats are rounded to
// BF16 and the sums are floats. Each of `threads` callers does its share of a step.
namespace togguf::runtime {

inline constexpr size_t kAmxUnit = 32;

// Whether the CPU has it, and the kernel lets this process use it.
bool has_amx();

struct AmxProduct {
  size_t columns;  // a multiple of kAmxUnit
  const float* inputs;
  const std::vector<int32_t>& input_rows;
  const uint16_t* weights;  // at least kAmxUnit rows
  float* results;
  size_t result_columns;
  const std::vector<int32_t>& result_rows;  // for each of `input_rows`
  uint32_t* packed;                         // of packed_size(), aligned to 64 bytes

  static size_t packed_size(size_t columns, size_t tokens) {
    return (tokens + kAmxUnit - 1) / kAmxUnit * kAmxUnit * columns / 2;
  }

  void pack_inputs(size_t thread, size_t threads) const;
  // With the weights' rows [first, end), once all inputs are packed.
  void multiply(size_t first, size_t end, size_t thread, size_t threads) const;
};

}  // namespace togguf::runtime
