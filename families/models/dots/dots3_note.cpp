#include <cmath>

#include "families/blocks/attention.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/blocks/sparse_indexer.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

struct SlidingLatent {
  uint64_t heads;
  uint64_t latent;
  uint64_t fixed;
  uint64_t value;
};

// The releases call the layers with an indexer "full_attention".
std::vector<bool> dots3_sliding_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  if (!config.get("use_dsa", !config.has("per_layer_config") ||
                                 indexed_layer_type(config, {"full_attention"}) != "full_attention")) {
    throw config.unsupported("use_dsa", "needs an indexer in every layer that does not slide");
  }
  if (config.has("layer_types")) {
    return decoder.marked_layers("layer_types", "sliding_attention", indexed_layer_type(config, {"full_attention"}));
  }
  config.require_flag("use_sliding_window", true);
  std::vector<bool> sliding(decoder.layer_count());
  for (size_t i = 2; i < sliding.size(); ++i) sliding[i] = i % 4 != 1;
  return sliding;
}

// The releases have keys that begin with "swa_". transformers 5 lists what differs for each sliding layer.
SlidingLatent read_sliding_latent(const Config& config) {
  constexpr std::string_view kReleased = R"({
    "swa_num_attention_heads": 64, "swa_q_lora_rank": 1024, "swa_kv_lora_rank": 1024, "swa_qk_nope_head_dim": 192,
    "swa_qk_rope_head_dim": 64, "swa_v_head_dim": 128})";
  const std::optional<Json> by_layer = config.find("per_layer_config");
  Json own;
  for (const auto& [layer, settings] : by_layer.value_or(Json()).members()) {
    if (own.size() == 0) own = settings;
    if (settings.dump() != own.dump()) throw config.unsupported("per_layer_config", "needs all sliding layers alike");
  }
  const Config released(config.json(), kReleased);
  const auto setting = [&](const std::string& key) {
    return by_layer ? own.find(key).value_or(config.at(key)) : released.at("swa_" + key);
  };
  for (const char* key : {"q_lora_rank", "qk_rope_head_dim"}) {
    if (as_count(setting(key)) != config.count(key)) {
      throw setting(key).error("differs from the other layers', but llama.cpp has one for all");
    }
  }
  return {.heads = as_count(setting("num_attention_heads")),
          .latent = as_count(setting("kv_lora_rank")),
          .fixed = as_count(setting("qk_nope_head_dim")),
          .value = as_count(setting("v_head_dim"))};
}

void declare_sliding_latent(const DecoderBuilder& decoder, const std::vector<bool>& sliding,
                            const SlidingLatent& sizes) {
  const Config& config = decoder.config();
  const uint64_t rotary = config.count("qk_rope_head_dim");
  list_sliding_layers(decoder, sliding);
  decoder.set_by_layer("attention.head_count", sliding, sizes.heads, decoder.sizes.heads);
  decoder.set_count("attention.kv_lora_rank_swa", sizes.latent);
  decoder.set_count("attention.key_length_swa", sizes.latent + rotary);
  decoder.set_count("attention.value_length_swa", sizes.latent);
  decoder.set_count("attention.key_length_mla_swa", sizes.fixed + rotary);
  decoder.set_count("attention.value_length_mla_swa", sizes.value);
  const std::optional<Rope> rope = read_sliding_rope(decoder);
  if (rope) rope->parameters.require_text("rope_type", {"default"});
  if (read_rope(decoder).type != "default")
    throw config.json().error("scales RoPE, which llama.cpp cannot in this family");
  decoder.set("rope.freq_base_swa", rope ? rope->base : config.positive("swa_rope_theta"));
}

// The indexer turns neighbouring pairs, and llama.cpp's the halves of each head's first `rotary` rows.
void part_indexer_pairs(const LayerBuilder& layer, uint64_t head, uint64_t rotary) {
  for (const char* name : {"attn_q_b.weight", "attn_k.weight", "k_norm.weight", "k_norm.bias"}) {
    View& view = layer.added(fmt::format("indexer.{}", name));
    std::vector<View> parts;
    for (uint64_t first = 0; first < view.size(0); first += head) {
      const View turned = view.slice(0, first, rotary);
      const Shape pairs = {rotary / 2, 2, element_count(turned.shape()) / rotary};
      parts.push_back(turned.reshape(pairs).transpose(0, 1).reshape(turned.shape()));
      parts.push_back(view.slice(0, first + rotary, head - rotary));
    }
    view = View::concat(parts);
  }
}

}  // namespace

// Latent attention of two sizes: over a window, or over the tokens that an indexer chooses.
void dots3_note(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 152064, "head_dim": 256, "max_position_embeddings": 524288, "rms_norm_eps": 1e-5,
    "rope_theta": 80000000, "swa_rope_theta": 50000, "sliding_window": 512, "q_lora_rank": 1024, "kv_lora_rank": 512,
    "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "index_topk": 2048, "index_head_dim": 128,
    "index_n_heads": 64, "first_k_dense_replace": 1, "n_routed_experts": 256, "n_shared_experts": 1,
    "num_experts_per_tok": 8, "moe_intermediate_size": 1536, "shared_experts_intermediate_size": 1536,
    "topk_group": 1, "norm_topk_prob": true})";
  const DecoderBuilder decoder(
      source, model, "dots3note",
      {.defaults = kDefaults,
       .aliases = {{"sliding_window", "sliding_window_size"},
                   {"shared_experts_intermediate_size", "moe_shared_expert_intermediate_size"}}});
  const Config& config = decoder.config();
  config.require_number("shared_experts_intermediate_size", config.count("moe_intermediate_size"));
  for (const std::string_view key : {"mlp_bias", "use_dynamic_rsf"}) config.require_flag(key, false);
  for (const std::string_view key : {"attention_gate_type", "swa_attention_gate_type"})
    config.require_text(key, {"headwise"});
  const std::vector<bool> sliding = dots3_sliding_layers(decoder);
  const SlidingLatent local = read_sliding_latent(config);
  const LatentAttention indexed(decoder, {.rope = LatentRope::unscaled, .direct_query = false, .lite_sizes = false});
  const LatentAttention windowed = indexed.resized(local.latent, local.fixed, local.value);
  declare_sliding_latent(decoder, sliding, local);
  std::vector<bool> indexing = sliding;
  indexing.flip();
  const SparseIndexer indexer(decoder, indexing);
  const DeepSeekExperts experts(decoder, biased_sigmoid_router(config));
  add_embeddings(decoder);

  const uint64_t hidden = decoder.sizes.hidden;
  for (LayerBuilder layer : decoder.layers()) {
    if (sliding[layer.index]) layer.sizes.heads = local.heads;
    layer.add_norm("attn_norm", "input_layernorm");
    (sliding[layer.index] ? windowed : indexed).add_to(layer);
    // The model scales each latent up to the hidden state's size.
    for (const std::string_view norm : {"attn_q_a_norm.weight", "attn_kv_a_norm.weight"}) {
      const float ratio = static_cast<float>(hidden) / static_cast<float>(layer.added(norm).size(0));
      if (config.get("apply_mla_qkv_lora_rescale", true)) layer.scale(norm, std::sqrt(ratio));
    }
    layer.add_norm("attn_k_norm", "self_attn.k_rope_only_layernorm", {config.count("qk_rope_head_dim")});
    layer.copy_weight("attn_gate", "self_attn.g_proj", {layer.sizes.heads, hidden});
    indexer.add_to(layer);
    if (indexer.is_in(layer) && config.get("indexer_rope_interleave", true)) {
      part_indexer_pairs(layer, config.count("index_head_dim"), config.count("qk_rope_head_dim"));
    }
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
  drop_prediction_modules(decoder, {"mtp", fmt::format("layers.{}", decoder.layer_count())});
}

const Registration kDots3Note = {
    Family{.name = "dots3-note",
           .kind = FamilyKind::moe,
           .classes = {"Dots3NoteForCausalLM"},
           .model_types = {"dots3_note", "dots3_note_text"},
           .architectures = {"dots3note"},
           .convert = dots3_note},
    Architecture{.name = "dots3note",
                 .tensors = {.layer = {"attn_norm", "attn_q_a", "attn_k_norm", "attn_gate", "attn_output", "ffn_norm"},
                             .usual_blocks = false},
                 .towers = {.vision_modules = {"vision_encoder"}, .audio_modules = {"audio_encoder"}},
                 .tokenizer = {.end_of_turn = "<|endofassistant|>"}},
};

}  // namespace togguf::families
