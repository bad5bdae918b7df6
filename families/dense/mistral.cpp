#include "families/attention.h"
#include "families/feed_forward.h"
#include "families/rope.h"

namespace togguf::families {

void mistral(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "sliding_window": 4096})";
  const Decoder decoder(source, model, "llama", {.defaults = kDefaults});
  note_ignored_window(decoder);
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);

  for (const Layer& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true});
    add_feed_forward(layer);
  }
}

}  // namespace togguf::families
