#include <algorithm>
#include <limits>

#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/models/gemma/gemma_parts.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// llama.cpp has these built in, whatever the file says.
constexpr uint32_t kAltUpInputs = 4;
constexpr uint32_t kLaurelRank = 64;
constexpr uint32_t kPerLayerWidth = 256;
constexpr uint32_t kLayersWithKv = 20;
constexpr uint32_t kSparseLayers = 10;
constexpr float kSparsity = 0.95F;
constexpr float kSparsityDeviations = 1.6448536F;  // that quantile of the normal distribution

void declare_gemma3n_constants(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  config.require_number("altup_num_inputs", kAltUpInputs);
  config.require_number("altup_active_idx", 0);
  config.require_flag("altup_correct_scale", true);
  config.require_number("laurel_rank", kLaurelRank);
  config.require_number("hidden_size_per_layer_input", kPerLayerWidth);
  config.require_number("num_kv_shared_layers", std::max(decoder.layer_count(), kLayersWithKv) - kLayersWithKv);
  if (config.get("final_logit_softcapping", 0.0) != 30)
    throw config.unsupported("final_logit_softcapping", "caps at 30");

  std::vector<float> sparsity;
  std::vector<float> deviations;
  for (uint32_t i = 0; i < decoder.layer_count(); ++i) {
    sparsity.push_back(i < kSparseLayers ? kSparsity : 0);
    deviations.push_back(i < kSparseLayers ? kSparsityDeviations : -std::numeric_limits<float>::infinity());
  }
  const std::vector<float> unstated = decoder.layer_count() > kSparseLayers ? sparsity : std::vector<float>();
  if (config.get("activation_sparsity_pattern", unstated) != sparsity) {
    throw config.unsupported("activation_sparsity_pattern", "applies 0.95 in the first 10 layers and 0 in the rest");
  }
  decoder.set("activation_sparsity_scale", deviations);
  decoder.set("altup.num_inputs", kAltUpInputs);
  decoder.set("altup.active_idx", uint32_t{0});
  decoder.set("embedding_length_per_layer_input", kPerLayerWidth);
  decoder.set("final_logit_softcapping", 30.0F);
}

// The config may list a width for each layer, but llama.cpp's loader uses the first for all.
void declare_gemma3n_width(DecoderBuilder& decoder) {
  if (decoder.sizes.feed_forward != 0) return;
  for (const Json& item : decoder.per_layer("intermediate_size")) {
    if (decoder.sizes.feed_forward != 0 && as_count(item) != decoder.sizes.feed_forward) {
      throw decoder.config().unsupported("intermediate_size", "needs one width for all layers in this family");
    }
    decoder.sizes.feed_forward = as_count(item);
  }
  decoder.set("feed_forward_length", decoder.config().get<std::vector<int32_t>>("intermediate_size"));
}

View stack_altup(const DecoderBuilder& decoder, std::string_view name) {
  std::vector<View> parts;
  for (uint32_t i = 0; i + 1 < kAltUpInputs; ++i) {
    parts.push_back(decoder.take(fmt::format("{}.{}.weight", name, i), {decoder.sizes.hidden, decoder.sizes.hidden}));
  }
  return View::stack(parts);
}

}  // namespace

void gemma3n(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 262400, "hidden_size": 2048, "intermediate_size": 16384, "num_hidden_layers": 35,
    "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6, "rope_theta": 1000000, "rope_local_base_freq": 10000, "tie_word_embeddings": true,
    "sliding_window": 512, "final_logit_softcapping": 30, "vocab_size_per_layer_input": 262144,
    "num_kv_shared_layers": 15})";
  DecoderBuilder decoder(source, model, "gemma3n", {.defaults = kDefaults, .activation = Activation::tanh_gelu});
  require_plain_gemma_attention(decoder.config());
  declare_gemma3n_constants(decoder);
  declare_gemma3n_width(decoder);
  const std::vector<bool> sliding = sliding_layers(decoder, 5);
  const uint32_t first_shared = declare_shared_kv_layers(decoder, sliding);
  add_sliding_window(decoder, sliding, 5);
  add_rope(decoder);
  add_gemma_sliding_rope(decoder);
  add_embeddings(decoder);
  add_per_layer_embeddings(decoder, kPerLayerWidth);
  decoder.add("altup_proj.weight", stack_altup(decoder, "altup_projections"));
  decoder.add("altup_unembd_proj.weight", stack_altup(decoder, "altup_unembed_projections"));

  const Sizes& sizes = decoder.sizes;
  for (const LayerBuilder& layer : decoder.layers()) {
    // transformers 5 no longer saves the projections that a sharing layer never uses. llama.cpp still loads them.
    const bool lacks_kv = layer.index >= first_shared && !layer.has("self_attn.k_proj.weight");
    add_gemma_block(layer, {.qk_norm = QkNorm::per_head, .parts = lacks_kv ? "q" : "qkv"});
    if (lacks_kv) {
      layer.add("attn_k.weight", View::filled({sizes.kv_heads * sizes.head, sizes.hidden}, 0));
      layer.add("attn_v.weight", View::filled({sizes.kv_heads * sizes.head, sizes.hidden}, 0));
      layer.add("attn_k_norm.weight", View::filled({sizes.head}, 0));
    }
    add_per_layer_input(layer, kPerLayerWidth);
    layer.copy_weight("altup_correct_coef", "altup.correction_coefs", {kAltUpInputs, kAltUpInputs});
    layer.copy("altup_correct_scale.weight", "altup.correct_output_scale", {sizes.hidden});
    layer.copy_weight("altup_predict_coef", "altup.prediction_coefs", {kAltUpInputs * kAltUpInputs, kAltUpInputs});
    layer.copy_weight("altup_router", "altup.modality_router", {kAltUpInputs, sizes.hidden});
    layer.add_norm("altup_router_norm", "altup.router_norm");
    layer.copy_weight("laurel_l", "laurel.linear_left", {kLaurelRank, sizes.hidden});
    layer.copy_weight("laurel_r", "laurel.linear_right", {sizes.hidden, kLaurelRank});
    layer.add_norm("laurel_post_norm", "laurel.post_laurel_norm");
  }
}

const Registration kGemma3n = {
    Family{.name = "Gemma 3n",
           .classes = {"Gemma3nForCausalLM", "Gemma3nForConditionalGeneration"},
           .model_types = {"gemma3n_text", "gemma3n"},
           .architectures = {"gemma3n"},
           .convert = gemma3n},
    Architecture{
        .name = "gemma3n",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_q_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"},
                    .own_keys_and_values = false},
        .towers = {.vision_modules = {"embed_vision"}, .audio_modules = {"embed_audio"}},
        .tokenizer = {.end_of_turn = kGemmaEndOfTurn},
        .lora = LoraLimits{},
        .ollama = {.engine = OllamaEngine::own, .problem = "gives other results than llama.cpp for this family"}},
};

}  // namespace togguf::families
