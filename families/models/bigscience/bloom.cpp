#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/fused_attention.h"
#include "families/registry.h"

namespace togguf::families {

// ALiBi, whose slopes llama.cpp has built in, sets no limit to the context. BLOOM was trained on 2,048 tokens.
void bloom(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 250880, "max_position_embeddings": 2048, "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true})";
  DecoderBuilder decoder(source, model, "bloom",
                         {.defaults = kDefaults,
                          .aliases = {{"hidden_size", "n_embed"},
                                      {"num_attention_heads", "n_head"},
                                      {"num_hidden_layers", "n_layer"},
                                      {"max_position_embeddings", "seq_length"}},
                          .body = "transformer",
                          .norm = Norm::biased_layer,
                          .epsilon = "layer_norm_epsilon",
                          .activation = Activation::unchecked});
  decoder.config().require_flag("apply_residual_connection_post_layernorm", false);
  require_square_attention(decoder);
  decoder.set_feed_forward(4 * decoder.sizes.hidden);
  add_embeddings(decoder, {.embedding = "word_embeddings", .final_norm = "ln_f"});
  decoder.copy_weight_and_bias("token_embd_norm", "word_embeddings_layernorm", {decoder.sizes.hidden});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_fused_attention(layer, {.bias = true});
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    add_feed_forward(layer, {.names = kMegatronProjections, .bias = true});
  }
}

const Registration kBloom = {
    Family{.name = "BLOOM",
           .classes = {"BloomForCausalLM", "BloomModel"},
           .model_types = {"bloom"},
           .architectures = {"bloom"},
           .convert = bloom},
    Architecture{
        .name = "bloom",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"token_embd_norm", "output_norm", "output_norm.bias"},
                    .layer = {"attn_norm", "attn_norm.bias", "attn_output", "ffn_norm", "ffn_norm.bias", "ffn_down"},
                    .gated_feed_forward = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
