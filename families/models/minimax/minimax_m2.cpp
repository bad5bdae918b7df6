#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {

void minimax_m2(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 200064, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 196608,
    "rms_norm_eps": 1e-6, "rope_theta": 5000000, "num_local_experts": 256, "num_experts_per_tok": 8})";
  const DecoderBuilder decoder(source, model, "minimax-m2", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_text("scoring_func", {"sigmoid"});
  config.require_text("qk_norm_type", {"per_layer"});
  config.require_flag("use_qk_norm", true);
  config.require_number("shared_intermediate_size", 0);
  if (std::ranges::count(config.get<std::vector<uint32_t>>("attn_type_list", {}), 0) > 0) {
    throw config.unsupported("attn_type_list", "has no lightning attention");
  }
  note_ignored_window(decoder);
  const Experts experts = declare_experts(decoder, "intermediate_size");
  decoder.set("expert_gating_func", static_cast<uint32_t>(Gating::sigmoid));

  add_rope(decoder, with_rotary_dim(decoder, read_rope(decoder)), {.partial = true});
  add_embeddings(decoder, {.head = Head::required});

  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, {.qk_norm = QkNorm::whole});
    const std::string_view block = sparse_block(layer);
    add_experts(layer, experts, {.module = block, .names = kNumberedProjections});
    layer.part(block).copy_or_zeros("exp_probs_b.bias", "e_score_correction_bias", {experts.count},
                                    config.get("use_routing_bias", true));
  }
}

const Registration kMiniMaxM2 = {
    Family{.name = "MiniMax M2",
           .kind = FamilyKind::moe,
           .classes = {"MiniMaxM2ForCausalLM"},
           .model_types = {"minimax_m2"},
           .architectures = {"minimax-m2"},
           .convert = minimax_m2},
    Architecture{.name = "minimax-m2",
                 .oldest_build = kOldestBuild,
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "ffn_norm"}},
                 .tokenizer = {.rules_names = {{.usual = "gpt-4o", .own = "minimax-m2"}}},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
