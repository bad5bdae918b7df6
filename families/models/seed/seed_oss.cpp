#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void seed_oss(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 155136, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 524288,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "attention_bias": true})";
  const DecoderBuilder decoder(source, model, "seed_oss", {.defaults = kDefaults});
  decoder.config().require_flag("attention_out_bias", false);
  decoder.config().require_flag("mlp_bias", false);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qkv_bias = decoder.config().flag("attention_bias")});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    add_feed_forward(layer);
  }
}

const Registration kSeedOss = {
    Family{.name = "Seed-OSS",
           .classes = {"SeedOssForCausalLM"},
           .model_types = {"seed_oss"},
           .architectures = {"seed_oss"},
           .convert = seed_oss},
    Architecture{.name = "seed_oss",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "post_attention_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
