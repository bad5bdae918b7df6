#include "families/models/lfm/lfm2.h"

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

std::vector<bool> lfm2_attention_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (config.has("layer_types")) return decoder.marked_layers("layer_types", "full_attention", "conv");
  std::vector<bool> attends(decoder.layer_count(), !config.has("full_attn_idxs"));
  for (const uint32_t index : config.get<std::vector<uint32_t>>("full_attn_idxs", {})) {
    if (index < attends.size()) attends[index] = true;
  }
  return attends;
}

// The config states the width of a network without a gate, which the model then adjusts.
uint64_t lfm2_feed_forward_width(const Config& config) {
  const uint64_t stated = config.count({"block_ff_dim", "intermediate_size"});
  if (!config.flag("block_auto_adjust_ff_dim")) return stated;
  const uint64_t gated = 2 * stated / 3;
  if (!config.has("block_ffn_dim_multiplier")) return gated;
  const double scaled = config.get<double>("block_ffn_dim_multiplier") * static_cast<double>(gated);
  if (!(scaled >= 1 && scaled <= kMaxCount)) throw config.at("block_ffn_dim_multiplier").error("is out of range");
  return round_up(static_cast<uint64_t>(scaled), config.count("block_multiple_of"));
}

}  // namespace

uint32_t declare_short_convolution(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  const uint32_t kernel = config.count("conv_L_cache");
  if (kernel < 2) throw config.unsupported("conv_L_cache", "needs at least 2");
  config.require_flag("conv_bias", false);
  decoder.set("shortconv.l_cache", kernel);
  return kernel;
}

void add_short_convolution(const LayerBuilder& layer, uint32_t kernel) {
  const uint64_t hidden = layer.sizes.hidden;
  layer.copy_weight("shortconv.in_proj", "conv.in_proj", {3 * hidden, hidden});
  layer.add("shortconv.conv.weight", layer.take_depthwise("conv.conv", hidden, kernel));
  layer.copy_weight("shortconv.out_proj", "conv.out_proj", {hidden, hidden});
}

void add_lfm2_mixers(const DecoderBuilder& decoder) {
  require_square_attention(decoder);
  const std::vector<bool> attends = lfm2_attention_layers(decoder);
  decoder.set_by_layer("attention.head_count_kv", attends, decoder.sizes.kv_heads, 0);
  const uint32_t kernel = declare_short_convolution(decoder);
  add_rope(decoder);
  add_embeddings(decoder, {.final_norm = "embedding_norm", .final_norm_in_gguf = "token_embd_norm"});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "operator_norm");
    if (attends[layer.index]) {
      add_attention(layer, {.qk_norm = QkNorm::per_head, .output = "out_proj", .norm_suffix = "layernorm"});
    } else {
      add_short_convolution(layer, kernel);
    }
    layer.add_norm("ffn_norm", "ffn_norm");
  }
}

void lfm2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 128000, "norm_eps": 1e-5,
    "rope_theta": 1000000, "tie_word_embeddings": true, "conv_L_cache": 3, "block_auto_adjust_ff_dim": true,
    "block_ffn_dim_multiplier": 1, "block_multiple_of": 256})";
  const DecoderBuilder decoder(source, model, "lfm2", {.defaults = kDefaults, .epsilon = "norm_eps"});
  const uint64_t width = lfm2_feed_forward_width(decoder.config());
  decoder.set_count("feed_forward_length", width);
  add_lfm2_mixers(decoder);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_feed_forward(layer, {.module = "feed_forward", .names = kNumberedProjections, .width = width});
  }
}

ConvertTower lfm2_vl_tower;

const Registration kLfm2 = {
    Family{.name = "LFM2",
           .classes = {"Lfm2ForCausalLM", "LFM2ForCausalLM"},
           .model_types = {"lfm2"},
           .architectures = {"lfm2"},
           .convert = lfm2},
    Family{.name = "LFM2-VL",
           .kind = FamilyKind::vision,
           .classes = {"Lfm2VlForConditionalGeneration"},
           .model_types = {"lfm2_vl"},
           .architectures = {"lfm2"},
           .convert = lfm2},
    Architecture{.name = "lfm2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.model = {"token_embd_norm"},
                             .layer = {"attn_norm", "ffn_norm"},
                             .layer_rules = {{.one_of = {"attn_output", "shortconv.conv"}},
                                             {.given = "attn_output", .one_of = {"attn_k_norm"}}}},
                 .towers = {.vision = lfm2_vl_tower},
                 .tokenizer = {.rules_names = {{.usual = "llama-bpe", .own = "lfm2"}}},
                 .lora = LoraLimits{},
                 .ollama = {.engine = OllamaEngine::own, .projector = OllamaProjector::fails}},
};

}  // namespace togguf::families
