#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void arcee_afm(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults =
      R"({"vocab_size": 32000, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "arcee", {.defaults = kDefaults, .activation = Activation::squared_relu});
  decoder.config().require_flag("attention_bias", false);
  decoder.config().require_flag("mlp_bias", false);
  add_rope(decoder, {.frequency_factors = true});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true});
    add_feed_forward(layer, {.names = kUngatedProjections});
  }
}

const Registration kArceeAfm = {
    Family{.name = "Arcee AFM",
           .classes = {"ArceeForCausalLM"},
           .model_types = {"arcee"},
           .architectures = {"arcee"},
           .convert = arcee_afm},
    Architecture{
        .name = "arcee",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm", "ffn_down"}, .gated_feed_forward = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
