#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/models/cohere/cohere.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// The dense layers and the sparse ones each count off a period of their own.
std::vector<bool> cohere_sliding_layers(const DecoderBuilder& decoder, uint32_t dense_layers) {
  const Config& config = decoder.config();
  const uint32_t dense_period = config.count("prefix_dense_sliding_window_pattern");
  std::vector<bool> sliding = sliding_layers(decoder, 0);
  if (!config.has("layer_types")) {
    const uint32_t prefix = std::min(config.get<uint32_t>("first_k_dense_replace"), decoder.layer_count());
    const auto rest = periodic_layers(decoder.layer_count() - prefix, config.count("sliding_window_pattern"));
    sliding = periodic_layers(prefix, dense_period);
    sliding.insert(sliding.end(), rest.begin(), rest.end());
  }
  // Only with a period of 1 does the model give RoPE to a dense layer that has full attention.
  if (dense_period != 1 && std::count(sliding.begin(), sliding.begin() + dense_layers, false) > 0) {
    throw config.unsupported("prefix_dense_sliding_window_pattern", "has RoPE in every dense layer of this family");
  }
  return sliding;
}

void declare_cohere_router(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  config.require_text("expert_selection_fn", {"softmax", "sigmoid"});
  // A softmax over the chosen experts equals one over all, normalized again.
  const bool softmax = config.get<std::string_view>("expert_selection_fn") == "softmax";
  declare_router(decoder, {.gating = softmax ? Gating::softmax : Gating::sigmoid,
                           .normalized = softmax || config.flag("norm_topk_prob")});
}

}  // namespace

// Attention and the experts run side by side, after one norm.
void cohere2_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 256000, "head_dim": 128, "max_position_embeddings": 8192, "layer_norm_eps": 1e-5, "rope_theta": 10000,
    "logit_scale": 0.0625, "tie_word_embeddings": true, "sliding_window": 4096, "sliding_window_pattern": 4,
    "prefix_dense_sliding_window_pattern": 1, "first_k_dense_replace": 0, "num_experts": 8, "num_experts_per_tok": 2,
    "num_shared_experts": 0, "expert_selection_fn": "softmax", "norm_topk_prob": true})";
  const bool rms = source.text_config().has("rms_norm_eps");
  const DecoderBuilder decoder(source, model, "cohere2moe",
                               {.defaults = kDefaults, .epsilon = rms ? "rms_norm_eps" : "layer_norm_eps"});
  const Config& config = decoder.config();
  if (!rms) {
    // llama.cpp tells the kind of norm by which key the file has.
    model.metadata.erase("cohere2moe.attention.layer_norm_rms_epsilon");
    decoder.set("attention.layer_norm_epsilon", config.positive("layer_norm_eps"));
  }
  config.require_flag("attention_bias", false);
  config.require_flag("use_parallel_block", true);
  config.require_number("rotary_pct", 1);
  config.require_text("position_embedding_type", {"rope_gptj"});
  const Experts experts = declare_experts(decoder, "intermediate_size");
  const uint32_t dense_layers = std::min(leading_dense_layers(decoder), decoder.layer_count());
  const uint32_t dense_width = config.count({"prefix_dense_intermediate_size", "intermediate_size"});
  const auto shared_experts = config.get<uint32_t>("num_shared_experts");
  if (shared_experts > 0) config.require_text("shared_expert_combination_strategy", {"average"});
  declare_cohere_router(decoder);
  decoder.set("feed_forward_length", dense_width);
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set("expert_shared_count", shared_experts);
  decoder.set_count("expert_shared_feed_forward_length", experts.width * shared_experts);
  decoder.set("logit_scale", config.positive("logit_scale"));
  const std::vector<LayerBuilder> layers = layers_with_prediction(decoder);
  std::vector<bool> sliding = cohere_sliding_layers(decoder, dense_layers);
  sliding.resize(layers.size());
  list_sliding_layers(decoder, sliding);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : layers) {
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer);
    if (layer.index < dense_layers) {
      add_feed_forward(layer, {.width = dense_width});
    } else {
      add_experts(layer, experts);
      add_shared_expert(layer, experts.width * shared_experts);
    }
  }
  drop_zero_biases(source);
}

const Registration kCohere2Moe = {
    Family{.name = "Cohere2 MoE",
           .kind = FamilyKind::moe,
           .classes = {"Cohere2MoeForCausalLM"},
           .model_types = {"cohere2_moe"},
           .architectures = {"cohere2moe"},
           .convert = cohere2_moe},
    Architecture{.name = "cohere2moe",
                 .tensors = {.layer = {"attn_norm", "attn_output"}},
                 .tokenizer = {.rules_names = {{.usual = "tiny_aya", .own = "cohere2moe"}}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
