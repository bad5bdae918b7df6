#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "simd/transpose.h"
#include "tensor/decode/source_decoder.h"

namespace togguf {

// Collects strided runs that start near each other in the source, and reads them together, a tile at a time.
class RunBundle {
 public:
  // Gives floats, or with `keeps_bf16` a BF16 source's own weights.
  RunBundle(SourceDecoder& decoder, uint64_t stride, bool keeps_bf16)
      : decoder_(decoder), stride_(stride), keeps_bf16_(keeps_bf16) {}

  void add(uint64_t start, uint64_t length, void* out);
  void flush();

 private:
  void transpose_bf16();
  // Codes are a quarter of the size of their floats, so they are transposed first and decoded after.
  void transpose_codes();
  void transpose_floats();
  void prefetch(uint64_t first) const;

  SourceDecoder& decoder_;
  uint64_t stride_;
  bool keeps_bf16_;
  uint64_t start_ = 0;
  uint64_t length_ = 0;
  uint64_t width_ = 0;
  std::array<std::byte*, simd::kTileColumns> targets_ = {};
};

}  // namespace togguf
