#include <algorithm>
#include <cmath>

#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// llama.cpp multiplies the embedding by the root of its width, and the model does so only with mup_enabled.
void add_afmoe_embeddings(const DecoderBuilder& decoder) {
  if (decoder.config().flag("mup_enabled")) return add_embeddings(decoder);
  add_embeddings(decoder, {.head = Head::required});
  View& embedding = std::ranges::find(decoder.model().tensors, "token_embd.weight", &ModelTensor::name)->view;
  embedding = embedding.times(1 / std::sqrt(static_cast<float>(decoder.sizes.hidden)));
}

}  // namespace

// Gated attention, with RoPE only in the sliding layers, and a norm on both sides of each part.
void afmoe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 200192, "head_dim": 128, "max_position_embeddings": 16384, "rms_norm_eps": 1e-5, "rope_theta": 10000,
    "sliding_window": 1024, "global_attn_every_n_layers": 4, "num_dense_layers": 1, "num_experts": 64,
    "num_experts_per_tok": 6, "num_shared_experts": 2, "moe_intermediate_size": 1408, "route_scale": 1})";
  const DecoderBuilder decoder(source, model, "afmoe", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_flag("route_norm", true);
  config.require_number("n_group", 1);
  config.require_text("score_func", {"sigmoid"});
  const std::vector<bool> sliding = sliding_layers(decoder, config.get<uint32_t>("global_attn_every_n_layers", 4));
  if (sliding != periodic_layers(decoder.layer_count(), 4)) {
    throw config.unsupported(config.has("layer_types") ? "layer_types" : "global_attn_every_n_layers",
                             "leaves RoPE out of every 4th layer, so just those must have full attention");
  }
  list_sliding_layers(decoder, sliding);
  const Experts experts = declare_experts(decoder);
  const auto dense_layers = config.get<uint32_t>("num_dense_layers");
  const auto shared_experts = config.get<uint32_t>("num_shared_experts");
  declare_router(decoder, {.scale = config.positive("route_scale")});
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set("expert_shared_count", shared_experts);
  add_rope(decoder);
  add_afmoe_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    const Sizes& sizes = layer.sizes;
    layer.add_norm("attn_norm", "input_layernorm");
    add_attention(layer, {.qk_norm = QkNorm::per_head});
    layer.copy_weight("attn_gate", "self_attn.gate_proj", {sizes.heads * sizes.head, sizes.hidden});
    layer.add_norm("post_attention_norm", "post_attention_layernorm");
    layer.add_norm("ffn_norm", "pre_mlp_layernorm");
    if (layer.index < dense_layers) {
      add_feed_forward(layer);
    } else {
      add_biased_experts(layer, experts);
      add_shared_expert(layer, experts.width * shared_experts);
    }
    layer.add_norm("post_ffw_norm", "post_mlp_layernorm");
  }
}

const Registration kAfmoe = {
    Family{.name = "Arcee Trinity",
           .kind = FamilyKind::moe,
           .classes = {"AfmoeForCausalLM"},
           .model_types = {"afmoe"},
           .architectures = {"afmoe"},
           .convert = afmoe},
    Architecture{.name = "afmoe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "attn_gate", "post_attention_norm",
                                       "ffn_norm", "post_ffw_norm"}},
                 .lora = LoraLimits{},
                 .pruning = {.periodic = true}},
};

}  // namespace togguf::families
