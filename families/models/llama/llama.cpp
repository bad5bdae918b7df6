#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"

namespace togguf::families {

void llama(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
    "num_attention_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000})";
  const Decoder decoder(source, model, "llama", {.defaults = kDefaults});
  const bool bias = decoder.config().flag("attention_bias");
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);

  for (const Layer& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true, .qkv_bias = bias, .output_bias = bias});
    add_feed_forward(layer, {.bias = decoder.config().flag("mlp_bias")});
  }
}

}  // namespace togguf::families
