#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// Its norms have no weights, and a fixed epsilon.
void olmo1(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults =
      R"({"vocab_size": 50304, "max_position_embeddings": 2048, "fixed_epsilon": 1e-5, "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "olmo",
                               {.defaults = kDefaults, .norm = Norm::layer, .epsilon = "fixed_epsilon"});
  decoder.config().require_flag("attention_bias", false);
  require_square_attention(decoder);
  declare_qkv_clip(decoder, decoder.config());
  add_rope(decoder);
  add_embeddings(decoder, {.final_norm = ""});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_attention(layer, {.interleave_rope = true});
    add_feed_forward(layer);
  }
}

const Registration kOlmo1 = {
    Family{.name = "OLMo",
           .classes = {"OlmoForCausalLM"},
           .model_types = {"olmo"},
           .architectures = {"olmo"},
           .convert = olmo1},
    Architecture{.name = "olmo",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {}, .layer = {"attn_output"}},
                 .lora = LoraLimits{},
                 .mix = {.layers_of_70b = 80}},
};

}  // namespace togguf::families
