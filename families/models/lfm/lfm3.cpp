#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/proportional_rope.h"
#include "families/models/lfm/lfm2.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Writes which layers attend and which of those slide, and returns the former.
std::vector<bool> declare_lfm3_layers(const DecoderBuilder& decoder) {
  std::vector<bool> attends;
  std::vector<bool> sliding;
  for (const Json& item : decoder.per_layer("layer_types")) {
    const auto type = item.as<std::string_view>();
    attends.push_back(type == "full_attention" || type == "sliding_attention");
    sliding.push_back(type == "sliding_attention");
    if (!attends.back() && type != "conv") throw item.error("should be conv, full_attention or sliding_attention");
  }
  if (std::ranges::count(sliding, true) == 0 || sliding == attends) {
    throw decoder.config().unsupported("layer_types", "needs both full and sliding attention in this family");
  }
  decoder.set_by_layer("attention.head_count_kv", attends, decoder.sizes.kv_heads, 0);
  list_sliding_layers(decoder, sliding);
  return attends;
}

}  // namespace

// LFM2's convolutions, between attention of two reaches with a gate for each head.
void lfm3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128000, "hidden_size": 2048, "intermediate_size": 7680, "num_hidden_layers": 24,
    "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 128, "max_position_embeddings": 128000,
    "norm_eps": 1e-5, "tie_word_embeddings": true, "conv_L_cache": 7, "sliding_window": 256, "use_sandwich_norm": true,
    "rope_theta": 1000000, "rope_parameters": {
      "full_attention": {"rope_type": "proportional", "rope_theta": 1000000, "partial_rotary_factor": 0.5},
      "sliding_attention": {"rope_type": "default", "rope_theta": 10000}}})";
  const DecoderBuilder decoder(source, model, "lfm3", {.defaults = kDefaults, .epsilon = "norm_eps"});
  const Config& config = decoder.config();
  config.require_flag("use_attention_gate", true);
  config.require_flag("attention_bias", false);
  const std::vector<bool> attends = declare_lfm3_layers(decoder);
  const uint32_t kernel = declare_short_convolution(decoder);
  add_proportional_rope(decoder, {.yarn = false});
  const std::optional<Rope> sliding_rope = read_sliding_rope(decoder);
  if (!sliding_rope) throw config.at("rope_parameters").error("has no entry for sliding_attention");
  add_sliding_rope(decoder, *sliding_rope);
  add_embeddings(decoder, {.final_norm = "embedding_norm"});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "operator_norm");
    if (attends[layer.index]) {
      add_attention(layer, {.qk_norm = QkNorm::per_head});
      layer.copy_weight("attn_gate", layer.spelling({"self_attn.gate_proj", "self_attn.g_proj"}),
                        {layer.sizes.heads, layer.sizes.hidden});
    } else {
      add_short_convolution(layer, kernel);
    }
    layer.add_norm("ffn_norm", "ffn_norm");
    add_feed_forward(layer, {.module = "feed_forward", .names = kNumberedProjections});
    if (config.flag("use_sandwich_norm")) {
      layer.add_norm("post_attention_norm", "post_operator_norm");
      layer.add_norm("post_ffw_norm", "post_ffn_norm");
    }
  }
}

ConvertTower lfm3_vl_tower;

const Registration kLfm3 = {
    Family{.name = "LFM3",
           .classes = {"Lfm3ForCausalLM"},
           .model_types = {"lfm3"},
           .architectures = {"lfm3"},
           .convert = lfm3},
    Family{.name = "LFM3-VL",
           .kind = FamilyKind::vision,
           .classes = {"Lfm3VlForConditionalGeneration"},
           .model_types = {"lfm3_vl"},
           .architectures = {"lfm3"},
           .convert = lfm3},
    Architecture{.name = "lfm3",
                 .tensors = {.layer = {"attn_norm", "ffn_norm"},
                             .layer_rules = {{.one_of = {"attn_output", "shortconv.conv"}},
                                             {.given = "attn_output", .one_of = {"attn_gate"}}}},
                 .towers = {.vision = lfm3_vl_tower},
                 .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "lfm2"}}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
