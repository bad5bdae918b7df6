#pragma once

#include <array>

#include "families/blocks/decoder.h"

namespace togguf::families {

// Mamba-2's state-space mixer.
class Mamba2 {
 public:
  // Writes the keys. `inner` is the width of all heads together.
  Mamba2(const DecoderBuilder& decoder, uint64_t inner);

  void add_to(const LayerBuilder& layer, std::string_view module, bool normed = true) const;
  // The rows of the input projection: the gate, the input, B, C and the time steps.
  std::array<uint64_t, 5> input_parts() const { return {inner_, inner_, groups_ * state_, groups_ * state_, heads_}; }

 private:
  uint64_t heads_;
  uint64_t inner_;
  uint64_t groups_;
  uint64_t state_;
  uint64_t kernel_;
  bool conv_bias_;
};

}  // namespace togguf::families
