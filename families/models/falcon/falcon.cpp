#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/fused_attention.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// The attention and the feed-forward network run side by side, after one norm or one each.
void falcon(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 65024, "max_position_embeddings": 2048, "layer_norm_epsilon": 1e-5, "hidden_act": "gelu",
    "rope_theta": 10000, "multi_query": true, "tie_word_embeddings": true})";
  DecoderBuilder decoder(source, model, "falcon",
                         {.defaults = kDefaults,
                          .aliases = {{"hidden_size", "n_embed"}, {"hidden_act", "activation"}},
                          .body = "transformer",
                          .norm = Norm::biased_layer,
                          .epsilon = "layer_norm_epsilon",
                          .activation = Activation::gelu});
  const Config& config = decoder.config();
  config.require_flag("alibi", false);
  config.require_flag("bias", false);
  config.require_flag("parallel_attn", true);
  require_square_attention(decoder);
  const bool grouped = config.flag("new_decoder_architecture");
  const bool two_norms = grouped && config.get<uint32_t>("num_ln_in_parallel_attn", 2) == 2;
  const Json kv_heads = config.at({"num_kv_heads", "num_attention_heads"});
  decoder.set_kv_heads(grouped ? as_count(kv_heads) : config.flag("multi_query") ? 1 : decoder.sizes.heads, kv_heads);
  decoder.set_feed_forward(config.has("ffn_hidden_size") ? config.count("ffn_hidden_size") : 4 * decoder.sizes.hidden);
  add_rope(decoder);
  add_embeddings(decoder, {.embedding = "word_embeddings", .final_norm = "ln_f"});

  for (const LayerBuilder& layer : decoder.layers()) {
    // Of two, llama.cpp's attn_norm is the feed-forward network's.
    layer.add_norm("attn_norm", two_norms ? "ln_mlp" : "input_layernorm");
    if (two_norms) layer.add_norm("attn_norm_2", "ln_attn");
    add_fused_attention(layer);
    add_feed_forward(layer, {.names = kMegatronProjections});
  }
}

const Registration kFalcon = {
    Family{.name = "Falcon 1 and 2",
           .classes = {"FalconForCausalLM"},
           .model_types = {"falcon"},
           .architectures = {"falcon"},
           .convert = falcon},
    Architecture{.name = "falcon",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output_norm.bias"},
                             .layer = {"attn_norm", "attn_norm.bias", "attn_qkv", "attn_output", "ffn_down"},
                             .gated_feed_forward = false},
                 .lora = LoraLimits{},
                 .mix = {.falcon_rules = true}},
};

}  // namespace togguf::families
