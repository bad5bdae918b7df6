#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

// Experts in every layer, RoPE only in the sliding ones, and a norm on both sides of each part.
void kolibri1(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 128000, "num_key_value_heads": 4, "head_dim": 128, "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "sliding_window": 513, "num_experts": 384, "num_experts_per_tok": 6,
    "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})";
  const DecoderBuilder decoder(source, model, "kolibri1", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("use_sliding_window", true);
  const Experts experts = declare_experts(decoder);
  const uint32_t shared_width = config.count("shared_expert_intermediate_size");
  declare_router(decoder, {.normalized = config.flag("norm_topk_prob")});
  decoder.set_count("feed_forward_length", experts.width);
  decoder.set_count("expert_shared_count", 1);
  decoder.set("expert_shared_feed_forward_length", shared_width);
  list_sliding_layers(decoder, sliding_layers(decoder, 5));
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    layer.add_norm("post_attention_norm", layer.spelling({"post_attn_norm", "post_self_attn_layernorm"}));
    add_biased_experts(layer, experts);
    add_shared_expert(layer, shared_width);
    layer.add_norm("post_ffw_norm", layer.spelling({"post_ffn_norm", "post_mlp_layernorm"}));
  }
}

const Registration kKolibri1 = {
    Family{.name = "Kolibri-1",
           .kind = FamilyKind::moe,
           .classes = {"Kolibri1ForCausalLM"},
           .model_types = {"kolibri1"},
           .architectures = {"kolibri1"},
           .convert = kolibri1},
    Architecture{.name = "kolibri1",
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "attn_k_norm", "post_attention_norm", "ffn_norm",
                                       "exp_probs_b.bias", "ffn_up_shexp", "post_ffw_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
