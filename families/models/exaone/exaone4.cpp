#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// With a window, the layers of full attention have no RoPE. llama.cpp tells such a model by its depth alone.
void declare_exaone4_window(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (config.has("sliding_window") != (decoder.layer_count() == 64)) {
    throw config.unsupported("sliding_window", "has a window in this family at 64 layers, and only then");
  }
  if (!config.has("sliding_window")) return;
  // The releases spell the period in letters, as "LLLG".
  const Json pattern = config.at("sliding_window_pattern");
  if (pattern.is_string() && !config.has("layer_types")) config.require_text("sliding_window_pattern", {"LLLG"});
  add_sliding_window(decoder, sliding_layers(decoder, pattern.is_string() ? 4 : as_count(pattern)), 4);
}

}  // namespace

void exaone4(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 102400, "num_key_value_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5,
    "rope_theta": 10000, "sliding_window": 4096, "sliding_window_pattern": 4})";
  const DecoderBuilder decoder(source, model, "exaone4", {.defaults = kDefaults});
  require_square_attention(decoder);
  declare_exaone4_window(decoder);
  add_rope(decoder, {.frequency_factors = true});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_attention(layer, {.qk_norm = QkNorm::per_head});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    add_feed_forward(layer);
    layer.add_norm("post_ffw_norm", "post_feedforward_layernorm");
  }
}

const Registration kExaone4 = {
    Family{.name = "EXAONE 4",
           .classes = {"Exaone4ForCausalLM"},
           .model_types = {"exaone4"},
           .architectures = {"exaone4"},
           .convert = exaone4},
    Architecture{.name = "exaone4",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_output", "attn_k_norm", "post_attention_norm", "post_ffw_norm"}},
                 .tokenizer = {.rules_names = {{.usual = "gpt-2", .own = "exaone4"}}},
                 .lora = LoraLimits{},
                 .pruning = {.periodic = true}},
};

}  // namespace togguf::families
