#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void mellum(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 98304, "num_key_value_heads": 4, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-6, "rope_theta": 500000, "sliding_window": 1024, "num_experts": 64, "num_experts_per_tok": 8,
    "moe_intermediate_size": 896, "rope_parameters": {"full_attention": {}, "sliding_attention": {"rope_theta": 10000}}})";
  const DecoderBuilder decoder(source, model, "mellum", {.defaults = kDefaults});
  const Config& config = decoder.config();
  const Experts experts = declare_experts(decoder);
  config.require_flag("attention_bias", false);
  config.require_flag("norm_topk_prob", true);
  if (config.has("mlp_layer_types") &&
      std::ranges::count(decoder.marked_layers("mlp_layer_types", "dense", "sparse"), true) > 0) {
    throw config.unsupported("mlp_layer_types", "has no dense layers in this family");
  }
  const Rope rope = add_rope(decoder);
  if (const std::vector<bool> sliding = sliding_layers(decoder, 1); std::ranges::count(sliding, true) > 0) {
    list_sliding_layers(decoder, sliding);
    add_sliding_rope(decoder, read_sliding_rope(decoder).value_or(rope));
  }
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    add_experts(layer, experts);
  }
  drop_prediction_layers(decoder);
}

const Registration kMellum = {
    Family{.name = "Mellum 2",
           .kind = FamilyKind::moe,
           .classes = {"MellumForCausalLM"},
           .model_types = {"mellum"},
           .architectures = {"mellum"},
           .convert = mellum},
    Architecture{.name = "mellum",
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
