#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/pooling.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void qwen2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "num_key_value_heads": 32, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "sliding_window": 4096, "max_window_layers": 28})";
  const DecoderBuilder decoder(source, model, "qwen2", {.defaults = kDefaults});
  require_full_attention(decoder);
  require_square_attention(decoder);
  add_rope(decoder);
  add_embeddings_or_pooling(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = true});
    add_feed_forward(layer);
  }
}

const Registration kQwen2 = {
    Family{.name = "Qwen2 and 2.5",
           .classes = {"Qwen2ForCausalLM", "Qwen2Model"},
           .model_types = {"qwen2"},
           .architectures = {"qwen2"},
           .convert = qwen2},
    Architecture{.name = "qwen2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .lora = LoraLimits{},
                 .mix = {.layers_of_70b = 80}},
};

}  // namespace togguf::families
