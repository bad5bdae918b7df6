#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/mamba2.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// Granite 4's forerunner, without its multipliers.
void bamba(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128000, "num_key_value_heads": 8, "max_position_embeddings": 262144, "rms_norm_eps": 1e-5,
    "rope_theta": 10000, "partial_rotary_factor": 0.5, "attn_layer_indices": [], "mamba_n_heads": 128,
    "mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_conv_bias": true})";
  const DecoderBuilder decoder(source, model, "granitehybrid", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_number("mamba_expand", 2);
  config.require_flag("mamba_proj_bias", false);
  const Mamba2 mixer(decoder, 2 * decoder.sizes.hidden);
  const std::vector<bool> attends = listed_layers(decoder, config.at("attn_layer_indices"), /*first_number=*/0);
  if (std::ranges::count(attends, true) == 0) note_no_full_attention(decoder);
  decoder.set_by_layer("attention.head_count_kv", attends, decoder.sizes.kv_heads, 0);
  decoder.set("rope.scaling.finetuned", true);  // which here means that there is RoPE at all
  const uint32_t rotary = rotary_dimensions(decoder, add_rope(decoder, {.partial = true, .frequency_factors = true}));
  add_embeddings(decoder, {.final_norm = "final_layernorm"});

  const bool bias = config.flag("attention_bias");
  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    if (attends[layer.index]) {
      add_attention(layer, {.interleave_rope = true, .rotary = rotary, .qkv_bias = bias, .output_bias = bias});
    } else {
      mixer.add_to(layer, "mamba");
    }
    layer.add_norm("ffn_norm", "pre_ff_layernorm");
    add_feed_forward(layer, {.module = "feed_forward", .bias = config.flag("mlp_bias")});
  }
}

const Registration kBamba = {
    Family{.name = "Bamba",
           .classes = {"BambaForCausalLM"},
           .model_types = {"bamba"},
           .architectures = {"granitehybrid"},
           .convert = bamba},
};

}  // namespace togguf::families
