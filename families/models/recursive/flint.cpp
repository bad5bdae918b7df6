#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Only the sliding layers have RoPE, which the releases state again in a list.
void declare_flint_layers(const DecoderBuilder& decoder) {
  const Config& config = decoder.config();
  std::vector<bool> sliding = sliding_layers(decoder, 1);
  for (size_t i = 2; i + 1 < sliding.size() && !config.has("layer_types"); ++i) sliding[i] = i % 4 != 1;
  list_sliding_layers(decoder, sliding);
  std::vector<bool> turns = sliding;
  if (const auto unturned = config.find("no_rope_layer_indices")) {
    turns = listed_layers(decoder, *unturned, /*first_number=*/0);
    turns.flip();
  }
  decoder.set("attention.rope_pattern", turns);
}

}  // namespace

void flint(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 150144, "num_key_value_heads": 4, "head_dim": 128, "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-6, "rope_theta": 10000, "sliding_window": 513, "num_experts": 256, "num_experts_per_tok": 6,
    "moe_intermediate_size": 512, "shared_expert_intermediate_size": 1024, "norm_topk_prob": true,
    "mlp_only_layers": [0, 1]})";
  const DecoderBuilder decoder(source, model, "flint", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_number("decoder_sparse_step", 1);
  const Experts experts = declare_experts(decoder);
  const std::vector<bool> dense = listed_layers(decoder, config.at("mlp_only_layers"), /*first_number=*/0);
  const uint32_t shared_width = config.count("shared_expert_intermediate_size");
  declare_leading_dense_layers(decoder, dense, "mlp_only_layers");
  declare_router(decoder, {.normalized = config.flag("norm_topk_prob")});
  decoder.set_count("expert_shared_count", 1);
  decoder.set("expert_shared_feed_forward_length", shared_width);
  declare_flint_layers(decoder);
  add_rope(decoder);
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    layer.copy("attn_sinks.weight", layer.spelling({"self_attn.softmax_offset", "self_attn.sinks"}),
               {layer.sizes.heads});
    if (dense[layer.index]) {
      add_feed_forward(layer);
      continue;
    }
    add_experts(layer, experts);
    // The releases store this bias even where it is not used.
    layer.drop("mlp.gate.expert_bias");
    if (config.flag("router_expert_bias")) layer.copy("exp_probs_b.bias", "mlp.gate.expert_bias", {experts.count});
    add_shared_expert(layer, shared_width);
  }
}

const Registration kFlint = {
    Family{.name = "Flint",
           .kind = FamilyKind::moe,
           .classes = {"FlintForCausalLM"},
           .model_types = {"flint"},
           .architectures = {"flint"},
           .convert = flint},
    Architecture{.name = "flint",
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "attn_k_norm", "attn_sinks", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
