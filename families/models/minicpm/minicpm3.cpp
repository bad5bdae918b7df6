#include "families/blocks/feed_forward.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// Latent attention, which llama.cpp expands into whole heads here.
void minicpm3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 73448, "max_position_embeddings": 32768, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "q_lora_rank": 768, "kv_lora_rank": 256, "qk_nope_head_dim": 64, "qk_rope_head_dim": 32, "scale_emb": 12,
    "scale_depth": 1.4, "dim_model_base": 256, "tie_word_embeddings": true})";
  DecoderBuilder decoder(source, model, "minicpm3", {.defaults = kDefaults});
  const Config& config = decoder.config();
  for (const auto& [key, built_in] : {std::pair{"scale_emb", 12.0}, {"scale_depth", 1.4}, {"dim_model_base", 256.0}}) {
    config.positive(key);  // since null stands for another value
    config.require_number(key, built_in);
  }
  config.require_flag("attention_bias", false);
  config.require_flag("mlp_bias", false);
  const uint64_t hidden = decoder.sizes.hidden;
  const uint64_t heads = decoder.sizes.heads;
  const uint64_t query_rank = config.count("q_lora_rank");
  const uint64_t latent = config.count("kv_lora_rank");
  const uint64_t fixed = config.count("qk_nope_head_dim");
  const uint64_t rotary = decoder.sizes.head = config.count("qk_rope_head_dim");
  const uint64_t value = config.has("v_head_dim") ? config.count("v_head_dim") : hidden / heads;
  decoder.set_count("attention.head_count_kv", heads);
  decoder.set_count("attention.key_length", fixed + rotary);
  decoder.set_count("attention.value_length", value);
  decoder.set_count("attention.q_lora_rank", query_rank);
  decoder.set_count("attention.kv_lora_rank", latent);
  add_rope(decoder, {.long_rope = true, .yarn = false});
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    const ModuleBuilder attention = layer.part("self_attn");
    layer.add_norm("attn_norm", "input_layernorm");
    attention.copy_weight("attn_q_a", "q_a_proj", {query_rank, hidden});
    attention.copy_weight("attn_q_a_norm", "q_a_layernorm", {query_rank});
    attention.copy_weight("attn_q_b", "q_b_proj", {heads * (fixed + rotary), query_rank});
    attention.copy_weight("attn_kv_a_mqa", "kv_a_proj_with_mqa", {latent + rotary, hidden});
    attention.copy_weight("attn_kv_a_norm", "kv_a_layernorm", {latent});
    attention.copy_weight("attn_kv_b", "kv_b_proj", {heads * (fixed + value), latent});
    attention.copy_weight("attn_output", "o_proj", {hidden, heads * value});
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    add_feed_forward(layer);
  }
}

const Registration kMiniCpm3 = {
    Family{.name = "MiniCPM3",
           .classes = {"MiniCPM3ForCausalLM"},
           .model_types = {"minicpm3"},
           .architectures = {"minicpm3"},
           .convert = minicpm3},
    Architecture{.name = "minicpm3",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .lora = LoraLimits{.out_of_reach = {"attn_q", "attn_k"}}},
};

}  // namespace togguf::families
