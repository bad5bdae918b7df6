#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/prediction_layers.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// Lists that transformers ignores, but that other runtimes follow. In both, 0 means none.
void require_like_exaone_layers(const Config& config) {
  for (const uint32_t window : config.get<std::vector<uint32_t>>("sliding_windows", {})) {
    if (window != 0 && window != config.count("sliding_window")) {
      throw config.unsupported("sliding_windows", "has one window, sliding_window, for all layers");
    }
  }
  for (const double limit : config.get<std::vector<double>>("swiglu_limits", {})) {
    if (limit != 0) throw config.unsupported("swiglu_limits", "has no such limits for this family");
  }
}

}  // namespace

// DeepSeek's experts, and RoPE only in the sliding layers.
void exaone_moe(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 102400, "num_key_value_heads": 32, "max_position_embeddings": 2048, "rms_norm_eps": 1e-5,
    "rope_theta": 10000, "sliding_window": 4096, "sliding_window_pattern": 4, "first_k_dense_replace": 1,
    "num_experts": 64, "num_experts_per_tok": 8, "num_shared_experts": 1, "moe_intermediate_size": 1024,
    "norm_topk_prob": true, "routed_scaling_factor": 2.5, "topk_group": 1})";
  const DecoderBuilder decoder(source, model, "exaone-moe", {.defaults = kDefaults});
  const Config& config = decoder.config();
  require_like_exaone_layers(config);
  const Experts experts = declare_experts(decoder);
  const uint32_t dense_layers = leading_dense_layers(decoder);
  const uint32_t shared_experts = config.count("num_shared_experts");
  declare_routing(decoder, experts, biased_sigmoid_router(config).gating);
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set("expert_shared_count", shared_experts);
  decoder.set_count("expert_shared_feed_forward_length", experts.width * shared_experts);
  // Beside layer_types, the pattern may be a text such as "LLLG".
  const uint32_t period = config.has("layer_types") ? 0 : config.count("sliding_window_pattern");
  list_sliding_layers(decoder, sliding_layers(decoder, period));
  add_rope(decoder, {.frequency_factors = true});
  add_embeddings(decoder, {.head = Head::required});
  drop_prediction_layers(decoder);

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    if (layer.index < dense_layers) {
      add_feed_forward(layer);
    } else {
      add_biased_experts(layer, experts);
      add_shared_expert(layer, experts.width * shared_experts);
    }
  }
}

const Registration kExaoneMoe = {
    Family{.name = "K-EXAONE",
           .kind = FamilyKind::moe,
           .classes = {"ExaoneMoeForCausalLM", "ExaoneMoEForCausalLM"},
           .model_types = {"exaone_moe"},
           .architectures = {"exaone-moe"},
           .convert = exaone_moe},
    Architecture{.name = "exaone-moe",
                 .tensors = {.model = {"output_norm", "output"},
                             .layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
