#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/fused_attention.h"
#include "families/registry.h"

namespace togguf::families {

void starcoder(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 50257, "max_position_embeddings": 1024, "layer_norm_epsilon": 1e-5, "multi_query": true,
    "tie_word_embeddings": true})";
  DecoderBuilder decoder(source, model, "starcoder",
                         {.defaults = kDefaults,
                          .aliases = {{"hidden_size", "n_embd"},
                                      {"num_attention_heads", "n_head"},
                                      {"num_hidden_layers", "n_layer"},
                                      {"max_position_embeddings", "n_positions"},
                                      {"hidden_act", "activation_function"}},
                          .body = "transformer",
                          .norm = Norm::biased_layer,
                          .epsilon = "layer_norm_epsilon",
                          .activation = Activation::gelu});
  const Config& config = decoder.config();
  config.require_flag("scale_attn_weights", true);
  config.require_flag("add_cross_attention", false);
  require_square_attention(decoder);
  decoder.set_kv_heads(config.flag("multi_query") ? 1 : decoder.sizes.heads, config.json());
  decoder.set_feed_forward(config.has("n_inner") ? config.count("n_inner") : 4 * decoder.sizes.hidden);
  add_embeddings(decoder, {.embedding = "wte", .final_norm = "ln_f"});
  decoder.copy_weight("position_embd", "wpe", {config.count("max_position_embeddings"), decoder.sizes.hidden});
  decoder.drop("bias");  // the causal mask

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "ln_1");
    add_fused_attention(layer, {.module = "attn", .fused = "c_attn", .output = "c_proj", .bias = true});
    layer.add_norm("ffn_norm", "ln_2");
    add_feed_forward(layer, {.names = {.gate = "", .up = "c_fc", .down = "c_proj"}, .bias = true});
  }
}

const Registration kStarCoder = {
    Family{.name = "StarCoder, SantaCoder",
           .classes = {"GPTBigCodeForCausalLM"},
           .model_types = {"gpt_bigcode"},
           .architectures = {"starcoder"},
           .convert = starcoder},
    Architecture{
        .name = "starcoder",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"position_embd", "output_norm", "output_norm.bias"},
                    .layer = {"attn_norm", "attn_norm.bias", "attn_output", "ffn_norm", "ffn_norm.bias", "ffn_down"},
                    .gated_feed_forward = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
