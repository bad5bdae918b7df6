#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void nemotron4(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 256000, "max_position_embeddings": 4096, "norm_eps": 1e-5, "rope_theta": 10000,
    "partial_rotary_factor": 0.5})";
  const DecoderBuilder decoder(source, model, "nemotron",
                               {.defaults = kDefaults,
                                .norm = Norm::biased_layer,
                                .epsilon = "norm_eps",
                                .activation = Activation::squared_relu,
                                .norm_offset = 1});
  const bool bias = decoder.config().flag("attention_bias");
  require_square_attention(decoder);
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = bias, .output_bias = bias});
    add_feed_forward(layer, {.names = kUngatedProjections, .bias = decoder.config().flag("mlp_bias")});
  }
}

const Registration kNemotron4 = {
    Family{.name = "Nemotron-4, Minitron",
           .classes = {"NemotronForCausalLM"},
           .model_types = {"nemotron"},
           .architectures = {"nemotron"},
           .convert = nemotron4},
    Architecture{
        .name = "nemotron",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"output_norm", "output_norm.bias", "output"},
                    .layer = {"attn_norm", "attn_norm.bias", "attn_output", "ffn_norm", "ffn_norm.bias", "ffn_down"},
                    .gated_feed_forward = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
