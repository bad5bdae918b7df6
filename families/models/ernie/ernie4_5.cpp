#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// Its RoPE turns neighbouring pairs, as llama.cpp's does.
void ernie4_5(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 103424, "num_key_value_heads": 2, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5, "rope_theta": 500000, "tie_word_embeddings": true})";
  const DecoderBuilder decoder(source, model, "ernie4_5", {.defaults = kDefaults});
  decoder.config().require_flag("use_bias", false);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer);
    add_feed_forward(layer);
  }
}

const Registration kErnie45 = {
    Family{.name = "ERNIE 4.5",
           .classes = {"Ernie4_5ForCausalLM", "Ernie4_5_ForCausalLM"},
           .model_types = {"ernie4_5"},
           .architectures = {"ernie4_5"},
           .convert = ernie4_5},
    Architecture{.name = "ernie4_5",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
