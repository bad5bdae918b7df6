#include "families/blocks/feed_forward.h"
#include "families/blocks/latent_attention.h"
#include "families/registry.h"

namespace togguf::families {

// DeepSeek's attention without its experts.
void youtu(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128256, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "tie_word_embeddings": true})";
  const DecoderBuilder decoder(source, model, "deepseek2", {.defaults = kDefaults});
  decoder.config().require_flag("mlp_bias", false);
  const LatentAttention attention(decoder);
  decoder.set("leading_dense_block_count", decoder.layer_count());
  decoder.set_count("expert_feed_forward_length", decoder.sizes.feed_forward);
  decoder.set_count("expert_shared_count", 0);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    attention.add_to(layer);
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    add_feed_forward(layer);
  }
}

const Registration kYoutu = {
    Family{.name = "Youtu-LLM",
           .classes = {"YoutuForCausalLM"},
           .model_types = {"youtu"},
           .architectures = {"deepseek2"},
           .convert = youtu},
};

}  // namespace togguf::families
