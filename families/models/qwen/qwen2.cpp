#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/pooling.h"
#include "families/blocks/rope.h"

namespace togguf::families {

void qwen2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 32, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "sliding_window": 4096, "max_window_layers": 28})";
  const Decoder decoder(source, model, "qwen2", {.defaults = kDefaults});
  require_full_attention(decoder);
  require_square_attention(decoder);
  add_rope(decoder);
  add_embeddings_or_pooling(decoder);

  for (const Layer& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = true});
    add_feed_forward(layer);
  }
}

}  // namespace togguf::families
