#pragma once

#include <string_view>

#include "families/blocks/decoder.h"

namespace togguf::families {

// The first Mamba's state-space mixer, which llama.cpp runs only at twice the hidden state's width.
class Mamba1 {
 public:
  // Writes the keys.
  explicit Mamba1(const DecoderBuilder& decoder);

  // If `normed`, the time steps, B and C each have a norm with weights.
  void add_to(const LayerBuilder& layer, std::string_view module, bool normed = false) const;

 private:
  uint64_t inner_;
  uint64_t state_;
  uint64_t kernel_;
  uint64_t step_rank_;
  bool conv_bias_;
};

}  // namespace togguf::families
