#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

// The projections of MiMo's attention, whose values are narrower than its keys.
class MimoAttention {
 public:
  // Writes the keys.
  explicit MimoAttention(const DecoderBuilder& decoder);

  // Not the norm before them, nor the sinks.
  void add_to(const LayerBuilder& layer) const;

 private:
  uint64_t value_width_;
  uint32_t own_layers_;
  uint64_t shards_;  // a stored qkv_proj is this many runs of queries, keys and values
};

}  // namespace togguf::families
