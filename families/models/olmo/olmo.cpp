#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The norms come after the attention and the feed-forward network, not before.
void add_olmo(const DecoderBuilder& decoder) {
  decoder.config().require_flag("attention_bias", false);
  require_square_attention(decoder);
  add_embeddings(decoder, {.head = Head::required});
  for (const LayerBuilder& layer : decoder.layers()) {
    add_attention(layer, {.qk_norm = QkNorm::whole});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    add_feed_forward(layer);
    layer.add_norm("post_ffw_norm", "post_feedforward_layernorm");
  }
}

}  // namespace

void olmo2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults =
      R"({"vocab_size": 50304, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "rope_theta": 10000})";
  const DecoderBuilder decoder(source, model, "olmo2", {.defaults = kDefaults});
  add_rope(decoder);
  add_olmo(decoder);
}

void olmo3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 50304, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5, "rope_theta": 500000,
    "sliding_window": 4096})";
  const DecoderBuilder decoder(source, model, "olmo2", {.defaults = kDefaults});
  const Rope rope = add_rope(decoder);
  const std::vector<bool> sliding = sliding_layers(decoder, 4);
  if (std::ranges::count(sliding, true) > 0) {
    add_sliding_window(decoder, sliding, 4);
    // Scaling applies to the full layers alone, but llama.cpp's graph has one base for both kinds.
    const Rope local = read_sliding_rope(decoder).value_or(Rope{Config(Json()), "default", rope.base, 1});
    local.parameters.require_number("rope_theta", rope.base);
    add_sliding_rope(decoder, local);
  }
  add_olmo(decoder);
}

const Registration kOlmo = {
    Family{.name = "OLMo 2",
           .classes = {"Olmo2ForCausalLM"},
           .model_types = {"olmo2"},
           .architectures = {"olmo2"},
           .convert = olmo2},
    Family{.name = "OLMo 3",
           .classes = {"Olmo3ForCausalLM"},
           .model_types = {"olmo3"},
           .architectures = {"olmo2"},
           .convert = olmo3},
    Architecture{.name = "olmo2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_output", "attn_k_norm", "post_attention_norm", "post_ffw_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
