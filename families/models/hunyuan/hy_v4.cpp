#include "families/blocks/deepseek_experts.h"
#include "families/blocks/hyper_connections.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/sparse_indexer.h"
#include "families/registry.h"

namespace togguf::families {

// GLM-5.2's blocks between several residual streams. The attention has sinks, and a gate on its output.
void hy_v4(const Checkpoint& source, Model& model) {
  // The last two make the first layer index, and every fourth from the second on.
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 120832, "max_position_embeddings": 262144, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256,
    "first_k_dense_replace": 1, "n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8,
    "moe_intermediate_size": 768, "topk_group": 1, "norm_topk_prob": true, "routed_scaling_factor": 2.827,
    "swiglu_limit": 10, "hc_mult": 4, "hc_magnitude": 2, "hc_eps": 1e-6,
    "index_n_heads": 16, "index_head_dim": 128, "index_topk": 2048, "index_topk_freq": 4, "index_skip_topk_offset": 2})";
  const DecoderBuilder decoder(source, model, "hy_v4", {.defaults = kDefaults});
  const Config& config = decoder.config();
  for (const char* key : {"use_mla", "use_dsa", "gated_mla", "learnable_sink", "enable_ihc", "rope_interleave"}) {
    config.require_flag(key, true);
  }
  config.require_text("gating_type", {"elementwise"});
  const HyperConnections streams(decoder, StreamMixing::none);
  const LatentAttention attention(decoder, {.rope = LatentRope::unscaled, .direct_query = false, .lite_sizes = false});
  const SparseIndexer indexer(decoder, indexing_layers(decoder));
  const DeepSeekExperts experts(decoder, biased_sigmoid_router(config));
  declare_swiglu_limit(decoder, Clamped::routed_experts);
  add_embeddings(decoder, {.head = Head::required});
  streams.add_head(decoder);

  const Shape gate = {decoder.sizes.heads * config.count("v_head_dim"), decoder.sizes.hidden};
  for (const LayerBuilder& layer : decoder.layers()) {
    const ModuleBuilder module = layer.part("self_attn");
    streams.add_to(layer);
    layer.add_norm("attn_norm", "input_layernorm");
    attention.add_to(layer);
    indexer.add_to(layer);
    // Tencent's names come first, then transformers'.
    module.copy_weight("attn_gate", module.spelling({"linear_gate", "gate_proj"}), gate);
    module.copy("attn_sinks.weight", module.spelling({"learnable_sink_param", "sinks"}), {layer.sizes.heads});
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
  drop_prediction_layers(decoder);
}

const Registration kHyV4 = {
    Family{.name = "Hunyuan 4",
           .kind = FamilyKind::moe,
           .classes = {"HYV4ForCausalLM"},
           .model_types = {"hy_v4"},
           .architectures = {"hy_v4"},
           .convert = hy_v4},
    Architecture{.name = "hy_v4",
                 .tensors = {.model = {"output_norm", "output", "output_hc_fn"},
                             .layer = {"hc_attn_fn", "attn_norm", "attn_gate", "attn_sinks", "attn_output", "hc_ffn_fn",
                                       "ffn_norm"}}},
};

}  // namespace togguf::families
