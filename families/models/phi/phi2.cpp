#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// The attention and the feed-forward network run side by side, after one norm.
void phi2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 51200, "max_position_embeddings": 2048, "layer_norm_eps": 1e-5, "rope_theta": 10000,
    "partial_rotary_factor": 0.5})";
  const DecoderBuilder decoder(
      source, model, "phi2",
      {.defaults = kDefaults, .norm = Norm::biased_layer, .epsilon = "layer_norm_eps", .activation = Activation::gelu});
  decoder.config().require_flag("qk_layernorm", false);
  require_square_attention(decoder);
  add_rope(decoder, {.partial = true});
  add_embeddings(decoder, {.head = Head::required, .final_norm = "final_layernorm"});
  decoder.add("output.bias", source.take("lm_head.bias", {decoder.sizes.vocabulary}));

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qkv_bias = true, .output_bias = true, .output = "dense"});
    add_feed_forward(layer, {.names = {.gate = "", .up = "fc1", .down = "fc2"}, .bias = true});
  }
}

const Registration kPhi2 = {
    Family{.name = "Phi-1 to Phi-2",
           .classes = {"PhiForCausalLM"},
           .model_types = {"phi"},
           .architectures = {"phi2"},
           .convert = phi2},
    Architecture{.name = "phi2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output_norm.bias", "output", "output.bias"},
                             .layer = {"attn_norm", "attn_norm.bias", "attn_output", "ffn_down"},
                             .gated_feed_forward = false},
                 .tokenizer = {.gpt2_rules_are_own = true},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
