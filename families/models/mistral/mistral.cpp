#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"

namespace togguf::families {
namespace {

constexpr std::string_view kMistralDefaults = R"({
    "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
    "rope_theta": 10000, "sliding_window": 4096})";

constexpr std::string_view kMinistralDefaults = R"({
    "vocab_size": 131072, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 34,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "rope_parameters": {"rope_type": "yarn", "rope_theta": 1000000, "factor": 16, "mscale": 1, "mscale_all_dim": 1,
                        "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1}})";

void add_mistral_tensors(const Decoder& decoder) {
  note_ignored_window(decoder);
  add_embeddings(decoder);
  for (const Layer& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true});
    add_feed_forward(layer);
  }
}

}  // namespace

void mistral(const Checkpoint& source, Model& model) {
  const Decoder decoder(source, model, "llama", {.defaults = kMistralDefaults});
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_mistral_tensors(decoder);
}

// Ministral 3, and the language model of Mistral 3, which is that or a plain Mistral.
void mistral3(const Checkpoint& source, Model& model) {
  const Config text(source.text_config());
  text.require_text("model_type", {"ministral3", "mistral"});
  const bool plain =
      source.config().has("text_config") && text.get<std::string_view>("model_type", "mistral") == "mistral";
  const Decoder decoder(source, model, "mistral3", {.defaults = plain ? kMistralDefaults : kMinistralDefaults});
  const Rope rope = add_rope(
      decoder, {.frequency_factors = true, .long_rope = true, .yarn_betas = true, .yarn_log_multiplier = true});
  // Queries grow with each original context length that lies behind them.
  if (!plain && rope.parameters.has("llama_4_scaling_beta")) {
    decoder.set("attention.temperature_scale", rope.parameters.get<float>("llama_4_scaling_beta"));
    decoder.set("rope.scaling.original_context_length", rope.parameters.count("original_max_position_embeddings"));
  }
  add_mistral_tensors(decoder);
}

}  // namespace togguf::families
