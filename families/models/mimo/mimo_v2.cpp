#include <algorithm>

#include "families/blocks/biased_experts.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/models/mimo/mimo_attention.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Over all blocks: the prediction layers slide.
std::vector<bool> add_mimo_window(const DecoderBuilder& decoder, size_t blocks) {
  const Config& config = decoder.config();
  std::vector<bool> sliding = sliding_layers(decoder, 6);
  if (!config.has("layer_types")) {
    sliding[0] = false;
    if (config.has("hybrid_layer_pattern")) {
      const std::vector<Json> pattern = decoder.per_layer("hybrid_layer_pattern");
      std::transform(pattern.begin(), pattern.end(), sliding.begin(),
                     [](const Json& item) { return item.as<uint32_t>() == 1; });
    }
  }
  sliding.resize(blocks, true);
  list_sliding_layers(decoder, sliding);
  // This key counts the tokens before the query. llama.cpp's counts the query too.
  if (config.has("sliding_window_size"))
    decoder.set("attention.sliding_window", config.count("sliding_window_size") + 1);
  return sliding;
}

void add_mimo_rope(const DecoderBuilder& decoder) {
  const Rope full = add_rope(decoder, {.partial = true, .yarn = false});
  const Rope sliding = read_sliding_rope(decoder).value_or(
      Rope{Config(Json()), "default", decoder.config().positive("swa_rope_theta"), full.fraction});
  if (rotary_dimensions(decoder, sliding) != rotary_dimensions(decoder, full)) {
    throw decoder.config().unsupported("rope_parameters", "needs one partial_rotary_factor for all layers");
  }
  add_partial_sliding_rope(decoder, sliding);
}

}  // namespace

// Short windows with sinks and more heads of keys, a few layers of full attention, and no shared expert.
void mimo_v2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 152576, "num_key_value_heads": 4, "head_dim": 192, "v_head_dim": 128, "attention_value_scale": 0.707,
    "max_position_embeddings": 131072, "layernorm_epsilon": 1e-5, "rope_theta": 5000000, "swa_rope_theta": 10000,
    "partial_rotary_factor": 0.334, "sliding_window": 129, "add_swa_attention_sink_bias": true, "n_routed_experts": 256,
    "num_experts_per_tok": 8, "moe_intermediate_size": 2048, "norm_topk_prob": true, "topk_group": 1})";
  const std::string_view epsilon = source.text_config().has("rms_norm_eps") ? "rms_norm_eps" : "layernorm_epsilon";
  const DecoderBuilder decoder(source, model, "mimo2", {.defaults = kDefaults, .epsilon = epsilon});
  const Config& config = decoder.config();
  config.require_flag("norm_topk_prob", true);
  config.require_number("routed_scaling_factor", 1);
  config.require_number("n_shared_experts", 0);
  const Experts experts = declare_experts(decoder);
  declare_routing(decoder, experts, biased_sigmoid_router(config).gating);
  const MimoAttention attention(decoder);
  add_mimo_rope(decoder);

  std::vector<LayerBuilder> layers = layers_with_prediction(decoder, "layer_output_norm");
  const std::vector<bool> sliding = add_mimo_window(decoder, layers.size());
  const uint64_t sliding_kv_heads =
      config.has("swa_num_key_value_heads") ? config.count("swa_num_key_value_heads") : 2 * decoder.sizes.kv_heads;
  if (decoder.sizes.heads % sliding_kv_heads != 0) {
    throw config.at("num_attention_heads").error("is no multiple of the sliding layers' heads of keys");
  }
  decoder.set_by_layer("attention.head_count_kv", sliding, sliding_kv_heads, decoder.sizes.kv_heads);
  add_embeddings(decoder, {.head = Head::required});

  for (LayerBuilder& layer : layers) {
    if (sliding[layer.index]) layer.sizes.kv_heads = sliding_kv_heads;
    layer.add_norm("attn_norm", "input_layernorm");
    attention.add_to(layer);
    if (config.flag(sliding[layer.index] ? "add_swa_attention_sink_bias" : "add_full_attention_sink_bias")) {
      layer.copy("attn_sinks.weight", layer.spelling({"self_attn.attention_sink_bias", "self_attn.sinks"}),
                 {layer.sizes.heads});
    }
    layer.add_norm("ffn_norm", layer.spelling({"post_attention_layernorm", "pre_mlp_layernorm"}));
    // llama.cpp too tells a sparse layer by its router.
    if (layer.index < decoder.layer_count() && layer.has("mlp.gate.weight")) {
      add_biased_experts(layer, experts);
    } else {
      add_feed_forward(layer);
    }
  }
}

ConvertTower mimo_v2_tower;

const Registration kMimoV2 = {
    Family{.name = "MiMo-V2",
           .kind = FamilyKind::moe,
           .classes = {"MiMoV2FlashForCausalLM", "MiMoV2ForCausalLM"},
           .model_types = {"mimo_v2_flash", "mimo_v2"},
           .architectures = {"mimo2"},
           .convert = mimo_v2,
           .uncompared = {"MiMoV2ForCausalLM"}},
    Architecture{.name = "mimo2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"output_norm", "output"}, .layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .towers = {.vision = mimo_v2_tower, .audio_modules = {"audio_encoder", "speech_embeddings"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
