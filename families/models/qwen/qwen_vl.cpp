#include "families/models/qwen/qwen_vl.h"

#include "families/blocks/attention.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/qwen_experts.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

namespace {

// What the two kinds of Qwen3-VL share, which is all but the feed-forward networks.
void add_qwen3_vl(const DecoderBuilder& decoder) {
  const size_t deepstack = deepstack_blocks(decoder.whole_checkpoint()).size();
  if (deepstack > decoder.layer_count()) {
    throw decoder.config().at("num_hidden_layers").error("is less than the number of deepstack_visual_indexes");
  }
  decoder.set_count("n_deepstack_layers", deepstack);
  decoder.config().require_flag("attention_bias", false);
  add_multimodal_rope(decoder, {}, {24, 20, 20});
  add_embeddings(decoder);
  for (const LayerBuilder& layer : decoder.layers()) add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
}

void add_qwen3_vl_moe(const DecoderBuilder& decoder) {
  const Experts experts = declare_qwen_experts(decoder, ExpertWeights::normalized);
  add_qwen3_vl(decoder);
  for (const LayerBuilder& layer : decoder.layers()) add_experts(layer, experts);
}

}  // namespace

Json multimodal_config(const Checkpoint& source) {
  return source.config().find("thinker_config").value_or(source.config());
}

std::vector<uint32_t> deepstack_blocks(const Checkpoint& source) {
  const Json vision = multimodal_config(source).find("vision_config").value_or(Json());
  return vision.get<std::vector<uint32_t>>("deepstack_visual_indexes", {8, 16, 24});
}

// Qwen2 with RoPE over time, height and width.
void qwen2_5_vl(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 152064, "hidden_size": 8192, "intermediate_size": 29568, "num_hidden_layers": 80,
    "num_attention_heads": 64, "num_key_value_heads": 8, "max_position_embeddings": 32768, "rms_norm_eps": 1e-5,
    "rope_theta": 1000000, "sliding_window": 4096, "max_window_layers": 80})";
  const DecoderBuilder decoder(source, model, "qwen2vl", {.defaults = kDefaults});
  require_full_attention(decoder);
  require_square_attention(decoder);
  add_multimodal_rope(decoder, {}, {16, 24, 24});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qkv_bias = true});
    add_feed_forward(layer);
  }
}

void qwen3_vl(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
    "num_attention_heads": 32, "num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 128000,
    "rms_norm_eps": 1e-6, "rope_theta": 500000})";
  const DecoderBuilder decoder(source, model, "qwen3vl", {.defaults = kDefaults});
  add_qwen3_vl(decoder);
  for (const LayerBuilder& layer : decoder.layers()) add_feed_forward(layer);
}

void qwen3_vl_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 151936, "hidden_size": 2048, "num_hidden_layers": 24, "num_attention_heads": 16,
    "num_key_value_heads": 16, "max_position_embeddings": 128000, "rms_norm_eps": 1e-6,
    "rope_theta": 500000, "intermediate_size": 5632, "num_experts": 60, "num_experts_per_tok": 4,
    "moe_intermediate_size": 1408})";
  add_qwen3_vl_moe(DecoderBuilder(source, model, "qwen3vlmoe", {.defaults = kDefaults}));
}

// Its "thinker" is a Qwen3-VL-MoE that also hears. The other parts turn the thinker's text into speech.
void qwen3_omni_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 3584, "hidden_size": 2048, "intermediate_size": 18944, "num_hidden_layers": 28,
    "num_attention_heads": 28, "num_key_value_heads": 4, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
    "rope_theta": 1000000, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768})";
  add_qwen3_vl_moe(DecoderBuilder(source.under("thinker"), model, "qwen3vlmoe", {.defaults = kDefaults}));
  if (source.under("talker").empty()) return;
  source.under("talker").drop_all();
  source.under("code2wav").drop_all();
  source.notice("speech-output-left-out", "the talker was left out, so the model answers in text alone");
}

ConvertTower qwen2_5_vl_tower, qwen3_vl_tower, qwen3_audio_tower;

const Registration kQwenVl = {
    Family{.name = "Qwen2.5-VL",
           .kind = FamilyKind::vision,
           .classes = {"Qwen2_5_VLForConditionalGeneration"},
           .model_types = {"qwen2_5_vl"},
           .architectures = {"qwen2vl"},
           .convert = qwen2_5_vl},
    Family{.name = "Qwen3-VL",
           .kind = FamilyKind::vision,
           .classes = {"Qwen3VLForConditionalGeneration"},
           .model_types = {"qwen3_vl"},
           .architectures = {"qwen3vl"},
           .convert = qwen3_vl},
    Family{.name = "Qwen3-VL-MoE",
           .kind = FamilyKind::vision,
           .classes = {"Qwen3VLMoeForConditionalGeneration"},
           .model_types = {"qwen3_vl_moe"},
           .architectures = {"qwen3vlmoe"},
           .convert = qwen3_vl_moe},
    Family{.name = "Qwen3-Omni",
           .kind = FamilyKind::vision,
           .classes = {"Qwen3OmniMoeForConditionalGeneration"},
           .model_types = {"qwen3_omni_moe"},
           .architectures = {"qwen3vlmoe"},
           .convert = qwen3_omni_moe,
           .towers = Towers{.vision = qwen3_vl_tower,
                            .audio = qwen3_audio_tower,
                            .vision_modules = {"thinker.visual"},
                            .audio_modules = {"thinker.audio_tower"}}},
    Architecture{.name = "qwen2vl",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .towers = {.vision = qwen2_5_vl_tower},
                 .lora = LoraLimits{},
                 .ollama = {.projector = OllamaProjector::runs}},
    Architecture{.name = "qwen3vl",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .towers = {.vision = qwen3_vl_tower},
                 .lora = LoraLimits{},
                 .ollama = {.problem = kOllamaFails}},
    Architecture{.name = "qwen3vlmoe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .towers = {.vision = qwen3_vl_tower},
                 .lora = LoraLimits{},
                 .ollama = {.problem = kOllamaFails}},
};

}  // namespace togguf::families
