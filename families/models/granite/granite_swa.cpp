#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/models/granite/granite.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// layer_rope_theta has a base for each layer, or 0 for one without RoPE.
void add_granite_swa_rope(const DecoderBuilder& decoder) {
  Rope rope = read_rope(decoder);
  std::vector<bool> turns(decoder.layer_count(), true);
  if (decoder.config().has("layer_rope_theta")) {
    std::optional<float> base;
    turns.clear();
    for (const Json& item : decoder.per_layer("layer_rope_theta")) {
      turns.push_back(!item.is_null() && item.as<float>() != 0);
      if (!turns.back()) continue;
      if (base && *base != as_positive(item)) throw decoder.config().unsupported("layer_rope_theta", "has one base");
      base = as_positive(item);
    }
    rope.base = base.value_or(rope.base);
  }
  decoder.set("attention.rope_pattern", turns);
  add_rope(decoder, rope, {.frequency_factors = true, .long_rope = true});
}

// All but the feed-forward networks.
DecoderBuilder granite_swa_decoder(const Checkpoint& source, Model& model, std::string_view defaults) {
  DecoderBuilder decoder(source, model, "granite_swa", {.defaults = defaults});
  declare_granite_multipliers(decoder);
  std::vector<bool> sliding = sliding_layers(decoder, 0);
  for (size_t i = 0; i < sliding.size() && !decoder.config().has("layer_types"); i += 4) sliding[i] = false;
  list_sliding_layers(decoder, sliding);
  add_granite_swa_rope(decoder);
  add_embeddings(decoder);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, granite_attention(decoder.config()));
    layer.copy("attn_sinks.weight", "self_attn.sinks", {layer.sizes.heads});
  }
  return decoder;
}

}  // namespace

void granite_swa(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder = granite_swa_decoder(source, model, R"({
    "vocab_size": 100352, "num_key_value_heads": 4, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5,
    "rope_theta": 10000, "sliding_window": 128, "embedding_multiplier": 1, "attention_multiplier": 1,
    "residual_multiplier": 1, "logits_scaling": 1, "tie_word_embeddings": true})");
  for (const LayerBuilder& layer : decoder.layers())
    add_feed_forward(layer, {.bias = decoder.config().flag("mlp_bias")});
}

void granite_moe_swa(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder = granite_swa_decoder(source, model, R"({
    "vocab_size": 32000, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "sliding_window": 128, "embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1,
    "logits_scaling": 1, "num_local_experts": 8, "num_experts_per_tok": 2})");
  decoder.config().count("num_local_experts");  // which must not be 0
  const GraniteExperts experts(decoder, /*default_shared_width=*/0);
  for (const LayerBuilder& layer : decoder.layers()) experts.add_to(layer, /*fused_shared=*/true);
}

const Registration kGraniteSwa = {
    Family{.name = "Granite SWA",
           .classes = {"GraniteSWAForCausalLM"},
           .model_types = {"granite_swa"},
           .architectures = {"granite_swa"},
           .convert = granite_swa},
    Architecture{.name = "granite_swa",
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_sinks", "ffn_norm"},
                             .layer_rules = {{.one_of = {"ffn_down", "ffn_down_exps"}}},
                             .gated_feed_forward = false},
                 .lora = LoraLimits{}},
};

const Registration kGraniteMoeSwa = {
    Family{.name = "Granite SWA MoE",
           .kind = FamilyKind::moe,
           .classes = {"GraniteMoeSWAForCausalLM"},
           .model_types = {"granitemoe_swa"},
           .architectures = {"granite_swa"},
           .convert = granite_moe_swa},
};

}  // namespace togguf::families
