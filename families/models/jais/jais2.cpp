#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void jais2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 150272, "max_position_embeddings": 8192, "layer_norm_eps": 1e-5, "rope_theta": 10000,
    "attention_bias": true, "mlp_bias": true})";
  const DecoderBuilder decoder(source, model, "jais2",
                               {.defaults = kDefaults,
                                .norm = Norm::biased_layer,
                                .epsilon = "layer_norm_eps",
                                .activation = Activation::squared_relu});
  const bool attention_bias = decoder.config().flag("attention_bias");
  const bool mlp_bias = decoder.config().flag("mlp_bias");
  require_square_attention(decoder);
  require_ungrouped_attention(decoder);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = attention_bias, .output_bias = attention_bias});
    if (!attention_bias) layer.add_zero_biases({"attn_q", "attn_k", "attn_v", "attn_output"});
    add_feed_forward(layer, {.names = kUngatedProjections, .bias = mlp_bias});
    if (!mlp_bias) layer.add_zero_biases({"ffn_up", "ffn_down"});
  }
}

const Registration kJais2 = {
    Family{.name = "Jais 2",
           .classes = {"Jais2ForCausalLM"},
           .model_types = {"jais2"},
           .architectures = {"jais2"},
           .convert = jais2},
    Architecture{
        .name = "jais2",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"output_norm", "output_norm.bias"},
                    .layer = {"attn_norm", "attn_norm.bias", "attn_output", "ffn_norm", "ffn_norm.bias", "ffn_down"},
                    .gated_feed_forward = false},
        .lora = LoraLimits{},
        .mix = {.layers_of_70b = 68}},
};

}  // namespace togguf::families
