#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void starcoder2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 49152, "num_key_value_heads": 2, "max_position_embeddings": 4096, "norm_epsilon": 1e-5,
    "rope_theta": 10000, "use_bias": true, "tie_word_embeddings": true})";
  const DecoderBuilder decoder(
      source, model, "starcoder2",
      {.defaults = kDefaults, .norm = Norm::biased_layer, .epsilon = "norm_epsilon", .activation = Activation::gelu});
  const bool bias = decoder.config().flag("use_bias");
  require_square_attention(decoder);
  note_ignored_window(decoder);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = bias, .output_bias = bias});
    add_feed_forward(layer, {.names = {.gate = "", .up = "c_fc", .down = "c_proj"}, .bias = bias});
    if (!bias) layer.add_zero_biases({"attn_output", "ffn_up", "ffn_down"});
  }
}

const Registration kStarCoder2 = {
    Family{.name = "StarCoder2",
           .classes = {"Starcoder2ForCausalLM"},
           .model_types = {"starcoder2"},
           .architectures = {"starcoder2"},
           .convert = starcoder2},
    Architecture{
        .name = "starcoder2",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"output_norm", "output_norm.bias"},
                    .layer = {"attn_norm", "attn_norm.bias", "attn_output", "ffn_norm", "ffn_norm.bias", "ffn_down"},
                    .gated_feed_forward = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
