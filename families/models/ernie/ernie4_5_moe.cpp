#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void ernie4_5_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 103424, "num_key_value_heads": 4, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
    "rope_theta": 500000, "tie_word_embeddings": true, "moe_num_experts": 64, "num_experts_per_tok": 6,
    "moe_intermediate_size": 1536, "moe_num_shared_experts": 2, "moe_layer_start_index": 1})";
  const DecoderBuilder decoder(source, model, "ernie4_5-moe",
                               {.defaults = kDefaults, .aliases = {{"num_experts_per_tok", "moe_k"}}});
  const Config& config = decoder.config();
  config.require_flag("use_bias", false);
  config.require_number("moe_layer_interval", 1);
  if (const auto last = config.get<int64_t>("moe_layer_end_index", -1);
      last != -1 && last < decoder.layer_count() - 1) {
    throw config.unsupported("moe_layer_end_index", "supports dense layers only before the sparse ones");
  }
  const Experts experts = declare_experts(decoder);
  const auto dense_layers = config.get<uint32_t>("moe_layer_start_index");
  const uint64_t shared_width = experts.width * config.get<uint32_t>("moe_num_shared_experts");
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set_count("interleave_moe_layer_step", 1);
  decoder.set_count("expert_shared_feed_forward_length", shared_width);
  add_rope(decoder);
  add_embeddings(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer);
    if (layer.index < dense_layers) {
      add_feed_forward(layer);
      continue;
    }
    add_experts(layer, experts);
    const Checkpoint statics = layer.under_any({"mlp.moe_statics", "mlp.gate.moe_statics"});
    layer.add("exp_probs_b.bias", statics.take("e_score_correction_bias", {1, experts.count}).select(0, 0));
    add_shared_expert(layer, shared_width);
  }
  drop_prediction_modules(decoder, {"mtp_block", "mtp_emb_norm", "mtp_hidden_norm", "mtp_linear_proj"});
}

const Registration kErnie45Moe = {
    Family{.name = "ERNIE 4.5 MoE",
           .kind = FamilyKind::moe,
           .classes = {"Ernie4_5_MoeForCausalLM"},
           .model_types = {"ernie4_5_moe"},
           .architectures = {"ernie4_5-moe"},
           .convert = ernie4_5_moe},
    Architecture{.name = "ernie4_5-moe",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
