#pragma once

#include "families/blocks/decoder.h"

namespace togguf::families {

// What llama.cpp's graph for the architecture does with the rotary part of each head.
enum class LatentRope {
  yarn,      // turns it, with DeepSeek's kind of YaRN if asked
  usual,     // turns it, with any scaling as other families have it
  unscaled,  // turns it, but would misread any scaling
  none,      // leaves it as it is; it may be empty
};

struct LatentOptions {
  LatentRope rope = LatentRope::yarn;
  bool direct_query = true;  // the loader takes a query that is projected in one step
  bool lite_sizes = true;    // and insists on one at the sizes of DeepSeek V2 Lite and its kin
};

// Where a model's layers differ.
struct LatentLayer {
  bool turns = true;       // otherwise its heads are as wide, and all of a key comes from the latent
  bool own_latent = true;  // otherwise it reads an earlier layer's
};

// DeepSeek's multi-head latent attention. llama.cpp caches the latent itself, as one key-value head that all heads
// share, and folds kv_b_proj into the query and the output.
class LatentAttention {
 public:
  // Writes the keys, those of RoPE too.
  explicit LatentAttention(const DecoderBuilder& decoder, const LatentOptions& options = {});

  void add_to(const LayerBuilder& layer, const LatentLayer& kind = {}) const;
  // For layers of other widths, whose keys the family writes.
  LatentAttention resized(uint64_t latent, uint64_t fixed, uint64_t value) const;

 private:
  View in_rope_order(const View& weight, uint64_t heads) const;

  uint64_t query_rank_;  // 0 when the query is projected in one step
  uint64_t latent_;
  uint64_t fixed_;   // the part of a key's head that does not turn
  uint64_t rotary_;  // the part that does
  uint64_t value_;
  bool interleaved_;
};

}  // namespace togguf::families
