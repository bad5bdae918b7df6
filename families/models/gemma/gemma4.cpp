#include "families/models/gemma/gemma4.h"

#include <algorithm>
#include <charconv>

#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/proportional_rope.h"
#include "families/models/gemma/gemma_parts.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The full layers have heads of their own. transformers 5.17 saves them as overrides for each layer's number.
Sizes gemma4_full_layer_sizes(const DecoderBuilder& decoder, const std::vector<bool>& sliding) {
  const Config& config = decoder.config();
  Sizes full = decoder.sizes;
  if (!config.has("per_layer_config")) {
    full.head = config.count("global_head_dim");
    if (config.flag("attention_k_eq_v") && config.has("num_global_key_value_heads")) {
      full.kv_heads = config.count("num_global_key_value_heads");
    }
    return full;
  }
  const auto overrides = config.at("per_layer_config").members();
  if (overrides.empty()) return full;
  const Config first(overrides[0].second);
  if (first.has("head_dim")) full.head = first.count("head_dim");
  if (first.has("num_key_value_heads")) full.kv_heads = first.count("num_key_value_heads");
  bool regular = first.json().size() == size_t{first.has("head_dim")} + size_t{first.has("num_key_value_heads")};
  std::vector<bool> plain(sliding.size(), true);
  for (const auto& [number, settings] : overrides) {
    size_t index = plain.size();
    std::from_chars(number.data(), number.data() + number.size(), index);
    regular = regular && index < plain.size() && settings.dump() == first.json().dump();
    if (regular) plain[index] = false;
  }
  if (!regular || plain != sliding) {
    throw config.unsupported("per_layer_config", "supports only other heads, the same for all full layers");
  }
  return full;
}

void add_gemma4_rope(DecoderBuilder decoder, uint64_t full_head) {
  decoder.set_count("rope.dimension_count_swa", decoder.sizes.head);
  decoder.sizes.head = full_head;
  add_proportional_rope(decoder);
  add_gemma_sliding_rope(decoder);
}

// These run beside the dense network, each part between norms of its own.
void add_gemma4_experts(const LayerBuilder& layer, const Experts& experts) {
  const uint64_t hidden = layer.sizes.hidden;
  layer.add_norm("post_ffw_norm_1", "post_feedforward_layernorm_1");
  layer.add_norm("pre_ffw_norm_2", "pre_feedforward_layernorm_2");
  layer.add_norm("post_ffw_norm_2", "post_feedforward_layernorm_2");
  layer.copy_weight("ffn_gate_inp", "router.proj", {experts.count, hidden});
  layer.copy("ffn_gate_inp.scale", "router.scale", {hidden});
  layer.copy("ffn_down_exps.scale", "router.per_expert_scale", {experts.count});
  if (!layer.has("experts.gate_up_proj")) return add_experts(layer, experts, {.module = "", .router = ""});
  layer.copy("ffn_gate_up_exps.weight", "experts.gate_up_proj", {experts.count, 2 * experts.width, hidden});
  layer.copy("ffn_down_exps.weight", "experts.down_proj", {experts.count, hidden, experts.width});
}

// Ollama overlooks a list of unsigned numbers.
void sign_gemma4_head_counts(Metadata& metadata) {
  constexpr std::string_view kKey = "gemma4.attention.head_count_kv";
  const Value* heads = metadata.find(kKey);
  if (heads == nullptr || heads->type() != ValueType::u32 || !heads->is_array()) return;
  metadata.set(kKey, Value(ValueType::i32, heads->size(), std::string(heads->encoded_items())));
}

}  // namespace

std::string_view gemma4_defaults(const Checkpoint& source) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
    "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "tie_word_embeddings": true, "sliding_window": 512,
    "vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256, "rope_local_base_freq": 10000,
    "rope_parameters": {"full_attention": {"rope_type": "proportional", "rope_theta": 1000000, "partial_rotary_factor": 0.25}}})";
  constexpr std::string_view kUnifiedDefaults = R"({
    "vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
    "max_position_embeddings": 262144, "rms_norm_eps": 1e-6, "tie_word_embeddings": true, "sliding_window": 1024,
    "rope_local_base_freq": 10000,
    "rope_parameters": {"full_attention": {"rope_type": "proportional", "rope_theta": 1000000, "partial_rotary_factor": 0.25}}})";
  const bool unified = source.config().get<std::string_view>("model_type", "").starts_with("gemma4_unified");
  return unified ? kUnifiedDefaults : kDefaults;
}

Gemma4Attention declare_gemma4_heads(const DecoderBuilder& decoder, uint32_t period) {
  const Config& config = decoder.config();
  std::vector<bool> sliding = sliding_layers(decoder, period);
  sliding.back() = false;  // as transformers makes it
  if (std::ranges::count(sliding, true) == 0) throw config.unsupported("layer_types", "needs a sliding layer");
  decoder.set("attention.sliding_window_pattern", sliding);
  const Sizes full = gemma4_full_layer_sizes(decoder, sliding);
  for (const std::string_view part : {"key", "value"}) {
    decoder.set_count(fmt::format("attention.{}_length", part), full.head);
    decoder.set_count(fmt::format("attention.{}_length_swa", part), decoder.sizes.head);
  }
  if (full.kv_heads != decoder.sizes.kv_heads || config.has("num_global_key_value_heads")) {
    decoder.set_by_layer("attention.head_count_kv", sliding, decoder.sizes.kv_heads, full.kv_heads);
  }
  return {.sliding = std::move(sliding), .full = full};
}

Gemma4Attention declare_gemma4_attention(const DecoderBuilder& decoder) {
  require_plain_gemma_attention(decoder.config());
  decoder.set("attention.sliding_window", decoder.config().count("sliding_window"));
  Gemma4Attention attention = declare_gemma4_heads(decoder, 6);
  add_gemma4_rope(decoder, attention.full.head);
  return attention;
}

void gemma4(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder(source, model, "gemma4",
                               {.defaults = gemma4_defaults(source), .activation = Activation::tanh_gelu});
  const Config& config = decoder.config();
  decoder.set("final_logit_softcapping", config.get("final_logit_softcapping", 0.0F));
  const auto [sliding, full] = declare_gemma4_attention(decoder);

  const uint32_t first_shared = declare_shared_kv_layers(decoder, sliding);
  std::vector<bool> wide(decoder.layer_count());
  if (config.flag("use_double_wide_mlp")) {
    std::fill(wide.begin() + first_shared, wide.end(), true);
    decoder.set_by_layer("feed_forward_length", wide, 2 * full.feed_forward, full.feed_forward);
  }
  std::optional<Experts> experts;
  if (config.flag("enable_moe_block")) {
    experts = declare_experts(
        decoder, config.has("expert_intermediate_size") ? "expert_intermediate_size" : "moe_intermediate_size");
  }
  const auto per_layer_width = config.get<uint32_t>("hidden_size_per_layer_input", 0);
  decoder.set("embedding_length_per_layer_input", per_layer_width);
  if (per_layer_width != 0) add_per_layer_embeddings(decoder, per_layer_width);
  add_embeddings(decoder);

  for (LayerBuilder layer : decoder.layers()) {
    if (!sliding[layer.index]) layer.sizes = full;
    if (wide[layer.index]) layer.sizes.feed_forward *= 2;
    const bool lacks_kv = layer.index >= first_shared && !layer.has("self_attn.k_proj.weight");
    const bool keys_are_values = !sliding[layer.index] && config.flag("attention_k_eq_v");
    add_gemma_block(layer, {.qk_norm = QkNorm::per_head, .parts = lacks_kv ? "q" : keys_are_values ? "qk" : "qkv"});
    if (experts) add_gemma4_experts(layer, *experts);
    if (per_layer_width != 0) add_per_layer_input(layer, per_layer_width);
    layer.copy("layer_output_scale.weight", "layer_scalar", {1});
  }
}

ConvertTower gemma4_tower, gemma4_audio_tower;

const Registration kGemma4 = {
    Family{.name = "Gemma 4 and its MoE",
           .classes = {"Gemma4ForCausalLM", "Gemma4ForConditionalGeneration"},
           .model_types = {"gemma4_text", "gemma4"},
           .architectures = {"gemma4"},
           .convert = gemma4},
    Architecture{
        .name = "gemma4",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "attn_q_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"},
                    .own_keys_and_values = false},
        .towers = {.vision = gemma4_tower,
                   .audio = gemma4_audio_tower,
                   .vision_modules = {"embed_vision"},
                   .audio_modules = {"embed_audio"}},
        .tokenizer = {.keeps_merges = true, .end_of_turn = kGemmaEndOfTurn},
        .lora = LoraLimits{},
        .ollama = {.engine = OllamaEngine::own, .projector = OllamaProjector::fails, .adapt = sign_gemma4_head_counts}},
};

}  // namespace togguf::families
