#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void llama(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
    "num_attention_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "llama", {.defaults = kDefaults});
  const bool bias = decoder.config().flag("attention_bias");
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true, .qkv_bias = bias, .output_bias = bias});
    add_feed_forward(layer, {.bias = decoder.config().flag("mlp_bias")});
  }
}

const Registration kLlama = {
    Family{.name = "Llama 2 and 3, SmolLM",
           .classes = {"LlamaForCausalLM", "LLaMAForCausalLM"},
           .model_types = {"llama"},
           .architectures = {"llama"},
           .convert = llama},
    Architecture{
        .name = "llama",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
        // Llama 3 takes a word that is a token whole, although early copies of its tokenizer.json do not say so.
        .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "llama-bpe"}}},
        .lora = LoraLimits{},
        .mix = {.layers_of_70b = 80, .only_grouped_is_70b = true},
        .ollama = {.projector = OllamaProjector::runs}},
};

}  // namespace togguf::families
