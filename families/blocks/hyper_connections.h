#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

enum class StreamMixing {
  sinkhorn,  // DeepSeek's mHC: by a doubly stochastic matrix
  none,      // Hunyuan's iHC: the streams meet only in the blocks' inputs
};

// Several residual streams. Each half of a layer reads a blend of them and adds to each, with weights that depend on
// the streams.
class HyperConnections {
 public:
  // Writes the keys.
  HyperConnections(const DecoderBuilder& decoder, StreamMixing mixing);

  uint64_t streams() const { return streams_; }

  void add_to(const LayerBuilder& layer) const;
  // For a model that ends with a learned blend of the streams.
  void add_head(const DecoderBuilder& decoder) const;

 private:
  uint64_t streams_;
  StreamMixing mixing_;
};

}  // namespace togguf::families
