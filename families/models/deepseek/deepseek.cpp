#include "families/blocks/deepseek_experts.h"
#include "families/blocks/latent_attention.h"
#include "families/blocks/prediction_layers.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

void add_deepseek(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  config.require_flag("mlp_bias", false);
  const auto scoring = config.get<std::string_view>("scoring_func");
  if (scoring != "softmax" && scoring != "sigmoid") {
    throw config.unsupported("scoring_func", "scores experts only by softmax or sigmoid");
  }
  const auto method = config.get<std::string_view>("topk_method");
  if (method == "group_limited_greedy") {
    if (config.get<uint32_t>("n_group", 1) > config.get<uint32_t>("topk_group", 1)) {
      decoder.notice("runtime-differs",
                     "llama.cpp ranks groups of experts by their two best scores, and this model by the best alone "
                     "(topk_method), so some tokens will be routed differently");
    }
  } else if (method != "greedy" && method != "noaux_tc") {
    throw config.unsupported("topk_method", "has no such routing");
  }

  const LatentAttention attention(decoder);
  const DeepSeekExperts experts(decoder, {.gating = scoring == "sigmoid" ? Gating::sigmoid : Gating::softmax,
                                          .selection_bias = method == "noaux_tc"});
  add_embeddings(decoder);
  for (const LayerBuilder& layer :
       keeps_prediction_layers(decoder) ? layers_with_prediction(decoder) : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    attention.add_to(layer);
    layer.add_norm("ffn_norm", "post_attention_layernorm");
    experts.add_to(layer);
  }
}

// Ollama's own engine scales DeepSeek's attention by the cache's key length instead of the head's. It takes only
// models whose pre-tokenizer has this name, so another name for the same rules sends them to its llama.cpp.
void avoid_ollamas_deepseek(Metadata& metadata) {
  if (metadata.text("tokenizer.ggml.pre") == "deepseek-v3") metadata.set("tokenizer.ggml.pre", "hunyuan-dense");
}

}  // namespace

void deepseek_v2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 102400, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "first_k_dense_replace": 0, "n_routed_experts": 64, "n_shared_experts": 2, "routed_scaling_factor": 1,
    "scoring_func": "softmax", "topk_method": "greedy"})";
  const DecoderBuilder decoder(source, model, "deepseek2", {.defaults = kDefaults});
  // V2 either normalizes the experts' weights or scales them.
  if (decoder.config().flag("norm_topk_prob")) decoder.config().require_number("routed_scaling_factor", 1);
  add_deepseek(decoder);
}

void deepseek_v3(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 129280, "max_position_embeddings": 4096, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "first_k_dense_replace": 3, "n_routed_experts": 256, "n_shared_experts": 1, "num_experts_per_tok": 8,
    "moe_intermediate_size": 2048, "n_group": 8, "topk_group": 4, "norm_topk_prob": true,
    "routed_scaling_factor": 2.5, "scoring_func": "sigmoid", "topk_method": "noaux_tc"})";
  add_deepseek(DecoderBuilder(source, model, "deepseek2", {.defaults = kDefaults}));
}

void glm4_moe_lite(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 154880, "max_position_embeddings": 202752, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "q_lora_rank": 768, "kv_lora_rank": 512, "qk_nope_head_dim": 192, "qk_rope_head_dim": 64, "v_head_dim": 256,
    "first_k_dense_replace": 1, "n_routed_experts": 64, "n_shared_experts": 1, "num_experts_per_tok": 4,
    "moe_intermediate_size": 1536, "norm_topk_prob": true, "routed_scaling_factor": 1.8,
    "topk_group": 1, "scoring_func": "sigmoid", "topk_method": "noaux_tc"})";
  add_deepseek(DecoderBuilder(source, model, "deepseek2", {.defaults = kDefaults}));
}

const Registration kDeepSeek = {
    Family{.name = "DeepSeek V2",
           .kind = FamilyKind::moe,
           .classes = {"DeepseekV2ForCausalLM"},
           .model_types = {"deepseek_v2"},
           .architectures = {"deepseek2"},
           .convert = deepseek_v2},
    Family{.name = "DeepSeek V3 and R1, Kimi K2",
           .kind = FamilyKind::moe,
           .classes = {"DeepseekV3ForCausalLM"},
           .model_types = {"deepseek_v3", "kimi_k2"},
           .architectures = {"deepseek2"},
           .convert = deepseek_v3},
    Family{.name = "GLM-4 MoE Lite",
           .kind = FamilyKind::moe,
           .classes = {"Glm4MoeLiteForCausalLM"},
           .model_types = {"glm4_moe_lite"},
           .architectures = {"deepseek2"},
           .convert = glm4_moe_lite},
    Architecture{.name = "deepseek2",
                 .oldest_build = kOldestBuild,
                 .oldest_lacks_prediction = true,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .tokenizer = {.tiktoken_rules = "kimi-k2"},
                 .lora = LoraLimits{.out_of_reach = {"attn_q", "attn_k", "attn_v", "output."}},
                 .ignores_scales = {"output", "attn_q"},
                 .ollama = {.adapt = avoid_ollamas_deepseek}},
};

}  // namespace togguf::families
