#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/fused_attention.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void gpt_neox(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 50432, "max_position_embeddings": 2048, "layer_norm_eps": 1e-5, "hidden_act": "gelu",
    "rope_theta": 10000, "partial_rotary_factor": 0.25, "use_parallel_residual": true, "attention_bias": true})";
  const DecoderBuilder decoder(source, model, "gptneox",
                               {.defaults = kDefaults,
                                .aliases = {{"rope_theta", "rotary_emb_base"}, {"partial_rotary_factor", "rotary_pct"}},
                                .body = "gpt_neox",
                                .norm = Norm::biased_layer,
                                .epsilon = "layer_norm_eps",
                                .activation = Activation::gelu});
  const bool bias = decoder.config().flag("attention_bias");
  require_square_attention(decoder);
  decoder.set("use_parallel_residual", decoder.config().flag("use_parallel_residual"));
  add_rope(decoder, {.partial = true});
  add_embeddings(
      decoder,
      {.head = Head::required, .embedding = "embed_in", .final_norm = "final_layer_norm", .head_module = "embed_out"});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_fused_attention(layer, {.module = "attention", .bias = bias});
    if (!bias) layer.add_zero_biases({"attn_qkv", "attn_output"});
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    add_feed_forward(layer, {.names = kMegatronProjections, .bias = true});
  }
}

const Registration kGptNeoX = {
    Family{.name = "GPT-NeoX, Pythia",
           .classes = {"GPTNeoXForCausalLM"},
           .model_types = {"gpt_neox"},
           .architectures = {"gptneox"},
           .convert = gpt_neox},
    Architecture{
        .name = "gptneox",
        .oldest_build = kOldestBuild,
        .tensors = {.model = {"output_norm", "output_norm.bias", "output"},
                    .layer = {"attn_norm", "attn_norm.bias", "attn_output", "ffn_norm", "ffn_norm.bias", "ffn_down"},
                    .gated_feed_forward = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
