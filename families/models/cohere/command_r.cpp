#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/models/cohere/cohere.h"
#include "families/registry.h"
#include "tensor/plain_values.h"

namespace togguf::families {

void drop_zero_biases(const Checkpoint& source) {
  // Not those of a vision tower.
  for (const Checkpoint& part : {source.language_model(), source.under("lm_head")}) {
    for (const std::string& name : part.unused()) {
      if (part.full_name(name).ends_with(".bias") && !is_all_zero(part.take(name))) {
        throw InputError(source.folder(), "{} is not zero, but llama.cpp has no biases in this family",
                         part.full_name(name));
      }
    }
  }
}

namespace {

// Attention and the feed-forward network run side by side, after one layer norm.
void add_cohere(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const Sizes& sizes = decoder.sizes;
  config.require_flag("attention_bias", false);
  require_square_attention(decoder);
  decoder.set("attention.layer_norm_epsilon", config.positive("layer_norm_eps"));
  decoder.set("logit_scale", config.positive("logit_scale"));
  decoder.set("rope.scaling.type", "none");
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::tied});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer);
    if (config.flag("use_qk_norm")) {
      layer.add_norm("attn_q_norm", "self_attn.q_norm", {sizes.heads, sizes.head});
      layer.add_norm("attn_k_norm", "self_attn.k_norm", {sizes.kv_heads, sizes.head});
    }
    add_feed_forward(layer);
  }
  drop_zero_biases(decoder.whole_checkpoint());
}

}  // namespace

void command_r(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 256000, "max_position_embeddings": 8192, "layer_norm_eps": 1e-5, "rope_theta": 500000,
    "logit_scale": 0.0625, "tie_word_embeddings": true})";
  const DecoderBuilder decoder(source, model, "command-r", {.defaults = kDefaults, .epsilon = "layer_norm_eps"});
  if (decoder.config().flag("use_qk_norm") != (decoder.layer_count() >= 64)) {
    throw decoder.config().unsupported("use_qk_norm",
                                       "normalizes queries and keys just when there are 64 layers or more");
  }
  // The first release states its real context length only here.
  decoder.set("context_length", decoder.config().count({"model_max_length", "max_position_embeddings"}));
  add_cohere(decoder);
}

void command_r7b(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 256000, "max_position_embeddings": 8192, "layer_norm_eps": 1e-5, "rope_theta": 10000,
    "logit_scale": 0.0625, "tie_word_embeddings": true, "sliding_window": 4096})";
  const DecoderBuilder decoder(source, model, "cohere2", {.defaults = kDefaults, .epsilon = "layer_norm_eps"});
  decoder.config().require_flag("use_qk_norm", false);
  add_sliding_window(decoder, sliding_layers(decoder, decoder.config().get<uint32_t>("sliding_window_pattern", 4)), 4);
  add_cohere(decoder);
}

const Registration kCommandR = {
    Family{.name = "Command R and R+",
           .classes = {"CohereForCausalLM"},
           .model_types = {"cohere"},
           .architectures = {"command-r"},
           .convert = command_r},
    Family{.name = "Command R7B and A",
           .classes = {"Cohere2ForCausalLM"},
           .model_types = {"cohere2"},
           .architectures = {"cohere2"},
           .convert = command_r7b},
    Architecture{.name = "command-r",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output"}},
                 .tokenizer = {.rules_names = {{.usual = "smollm", .own = "command-r"}}},
                 .lora = LoraLimits{}},
    Architecture{.name = "cohere2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
