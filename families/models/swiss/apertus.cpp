#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/blocks/stored_values.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Each layer's activation has four numbers of its own, which llama.cpp reads from keys.
void declare_xielu(const DecoderBuilder& decoder) {
  for (const std::string_view name : {"alpha_n", "alpha_p", "beta", "eps"}) {
    std::vector<float> values;
    for (const LayerBuilder& layer : decoder.layers()) {
      const View number = layer.under("mlp.act_fn").take(name);
      if (element_count(number.shape()) != 1) throw number.mismatch("should hold one number");
      values.push_back(read_stored_weights(number).front());
    }
    decoder.model().metadata.set(fmt::format("xielu.{}", name), values);
  }
}

}  // namespace

void apertus(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 131072, "max_position_embeddings": 65536, "rms_norm_eps": 1e-5, "rope_theta": 12000000,
    "rope_parameters": {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 8192,
                        "low_freq_factor": 1, "high_freq_factor": 4}})";
  const DecoderBuilder decoder(source, model, "apertus", {.defaults = kDefaults, .activation = Activation::unchecked});
  decoder.config().require_text("hidden_act", {"xielu"});
  const bool bias = decoder.config().flag("attention_bias");
  declare_xielu(decoder);
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "attention_layernorm");
    add_attention(layer, {.qkv_bias = bias, .output_bias = bias, .qk_norm = QkNorm::per_head});
    layer.add_norm("ffn_norm", "feedforward_layernorm");
    add_feed_forward(layer, {.names = kUngatedProjections});
  }
}

const Registration kApertus = {
    Family{.name = "Apertus",
           .classes = {"ApertusForCausalLM"},
           .model_types = {"apertus"},
           .architectures = {"apertus"},
           .convert = apertus},
    Architecture{.name = "apertus",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm", "ffn_down"},
                             .gated_feed_forward = false},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
