#include <algorithm>

#include "families/blocks/deepseek_experts.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/blocks/sparse_indexer.h"
#include "families/models/deepseek/deepseek_chat.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// V3's blocks, whose attention looks only at the tokens that an indexer chooses.
void add_sparse_deepseek(const DecoderBuilder& decoder, LatentRope rope, const SparseIndexer& indexer) {
  const Config& config = decoder.config();
  config.require_flag("mlp_bias", false);
  config.require_flag("rope_interleave", true);
  require_hadamard_width(decoder);
  const LatentAttention attention(decoder, {.rope = rope, .direct_query = false, .lite_sizes = false});
  const DeepSeekExperts experts(decoder, biased_sigmoid_router(config));
  add_embeddings(decoder);

  for (const LayerBuilder& layer : layers_with_prediction(decoder)) {
    layer.add_norm("attn_norm", "input_layernorm");
    attention.add_to(layer);
    indexer.add_to(layer);
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
}

}  // namespace

void deepseek_v32(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 129280, "max_position_embeddings": 163840, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048, "first_k_dense_replace": 3,
    "n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 2048,
    "n_group": 8, "topk_group": 4, "norm_topk_prob": true, "routed_scaling_factor": 2.5})";
  const DecoderBuilder decoder(source, model, "deepseek32", {.defaults = kDefaults});
  decoder.config().require_flag("indexer_rope_interleave", false);
  read_rope(decoder).parameters.require_number("mscale_all_dim", 1);
  if (std::ranges::count(indexing_layers(decoder), false) > 0) {
    throw decoder.config().json().error("lets layers share an indexer, but llama.cpp runs one in each in this family");
  }
  add_sparse_deepseek(decoder, LatentRope::yarn, SparseIndexer(decoder));
}

// The indexer turns neighbouring pairs, and from GLM-5.2 on most layers share one.
void glm_moe_dsa(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 154880, "max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "q_lora_rank": 2048, "kv_lora_rank": 512, "qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256,
    "index_n_heads": 32, "index_head_dim": 128, "index_topk": 2048, "first_k_dense_replace": 3,
    "n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8, "moe_intermediate_size": 2048,
    "topk_group": 1, "norm_topk_prob": true, "routed_scaling_factor": 2.5})";
  const DecoderBuilder decoder(source, model, "glm-dsa", {.defaults = kDefaults});
  decoder.config().require_flag("indexer_rope_interleave", true);
  add_sparse_deepseek(decoder, LatentRope::unscaled, SparseIndexer(decoder, indexing_layers(decoder)));
}

const Registration kDeepSeekV32 = {
    Family{.name = "DeepSeek V3.2",
           .kind = FamilyKind::moe,
           .classes = {"DeepseekV32ForCausalLM"},
           .model_types = {"deepseek_v32"},
           .architectures = {"deepseek32"},
           .convert = deepseek_v32},
    Family{.name = "GLM-5 to 5.2",
           .kind = FamilyKind::moe,
           .classes = {"GlmMoeDsaForCausalLM"},
           .model_types = {"glm_moe_dsa"},
           .architectures = {"glm-dsa"},
           .convert = glm_moe_dsa},
    Architecture{.name = "deepseek32",
                 .tensors = {.layer = {"attn_norm", "attn_output", "indexer.attn_k", "ffn_norm"}},
                 .tokenizer = deepseek_chat_quirks()},
    Architecture{.name = "glm-dsa", .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}}},
};

}  // namespace togguf::families
