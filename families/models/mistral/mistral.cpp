#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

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

void add_mistral_tensors(const DecoderBuilder& decoder) {
  note_ignored_window(decoder);
  add_embeddings(decoder);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.interleave_rope = true});
    add_feed_forward(layer);
  }
}

bool has_mistral3_yarn_multiplier(const Metadata& metadata) {
  const double multiplier = metadata.number("mistral3.rope.scaling.yarn_log_multiplier").value_or(0);
  return uses_yarn(metadata) && multiplier != 0 && multiplier != 1;
}

}  // namespace

void mistral(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder(source, model, "llama", {.defaults = kMistralDefaults});
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_mistral_tensors(decoder);
}

// Ministral 3, and the language model of Mistral 3, which is that or a plain Mistral.
void mistral3(const Checkpoint& source, Model& model) {
  const Config text(source.text_config());
  text.require_text("model_type", {"ministral3", "mistral"});
  const bool plain =
      source.config().has("text_config") && text.get<std::string_view>("model_type", "mistral") == "mistral";
  const DecoderBuilder decoder(source, model, "mistral3", {.defaults = plain ? kMistralDefaults : kMinistralDefaults});
  const Rope rope = add_rope(
      decoder, {.frequency_factors = true, .long_rope = true, .yarn_betas = true, .yarn_log_multiplier = true});
  // Queries grow with each original context length that lies behind them.
  if (!plain && rope.parameters.has("llama_4_scaling_beta")) {
    decoder.set("attention.temperature_scale", rope.parameters.get<float>("llama_4_scaling_beta"));
    decoder.set("rope.scaling.original_context_length", rope.parameters.count("original_max_position_embeddings"));
  }
  add_mistral_tensors(decoder);
}

ConvertTower pixtral_tower;

const Registration kMistral = {
    Family{.name = "Mistral",
           .classes = {"MistralForCausalLM"},
           .model_types = {"mistral"},
           .architectures = {"llama"},
           .convert = mistral},
    Family{.name = "Mistral 3, Ministral 3",
           .classes = {"Mistral3ForConditionalGeneration", "Ministral3ForCausalLM"},
           .model_types = {"mistral3", "ministral3"},
           .architectures = {"mistral3"},
           .convert = mistral3},
    Architecture{
        .name = "mistral3",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
        .towers = {.vision = pixtral_tower},
        .lora = LoraLimits{},
        .ollama = {.engine = OllamaEngine::own,
                   .projector = OllamaProjector::runs,
                   .problem = kOllamaYarnDiffers,
                   .has_problem = has_mistral3_yarn_multiplier,
                   .other_keys = {{.usual = "rope.scaling.yarn_log_multiplier", .ollamas = "rope.scaling.mscale"},
                                  {.usual = "rope.scaling.yarn_log_multiplier",
                                   .ollamas = "rope.scaling.mscale_all_dim"},
                                  {.usual = "rope.scaling.yarn_beta_fast", .ollamas = "rope.scaling.beta_fast"},
                                  {.usual = "rope.scaling.yarn_beta_slow", .ollamas = "rope.scaling.beta_slow"},
                                  {.usual = "attention.temperature_scale", .ollamas = "rope.scaling_beta"}}}},
};

}  // namespace togguf::families
