#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void smollm3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128256, "num_key_value_heads": 4, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 2000000, "tie_word_embeddings": true})";
  const DecoderBuilder decoder(source, model, "smollm3", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_flag("mlp_bias", false);
  require_full_attention(decoder);
  if (!config.has("no_rope_layers")) config.require_number("no_rope_layer_interval", 4);
  const std::vector<bool> turns = periodic_layers(decoder.layer_count(), 4);
  const std::vector<uint32_t> usual(turns.begin(), turns.end());
  if (config.get("no_rope_layers", usual) != usual) {
    throw config.unsupported("no_rope_layers", "leaves RoPE out of every fourth layer");
  }
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true});
    add_feed_forward(layer);
  }
}

const Registration kSmolLm3 = {
    Family{.name = "SmolLM3",
           .classes = {"SmolLM3ForCausalLM"},
           .model_types = {"smollm3"},
           .architectures = {"smollm3"},
           .convert = smollm3},
    Architecture{.name = "smollm3",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .lora = LoraLimits{},
                 .pruning = {.periodic = true}},
};

}  // namespace togguf::families
