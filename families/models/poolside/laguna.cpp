#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/biased_experts.h"
#include "families/blocks/deepseek_experts.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

std::vector<int32_t> laguna_heads(const DecoderBuilder& decoder) {
  std::vector<int32_t> heads(decoder.layer_count(), static_cast<int32_t>(decoder.sizes.heads));
  if (!decoder.config().has("num_attention_heads_per_layer")) return heads;
  std::ranges::transform(decoder.per_layer("num_attention_heads_per_layer"), heads.begin(), [&](const Json& item) {
    if (as_count(item) % decoder.sizes.kv_heads != 0) throw item.error("is no multiple of num_key_value_heads");
    return static_cast<int32_t>(as_count(item));
  });
  return heads;
}

// Some releases have full attention throughout.
void add_laguna_window(const DecoderBuilder& decoder) {
  const std::vector<bool> sliding = sliding_layers(decoder, 1);
  if (std::ranges::count(sliding, true) == 0) return;
  const std::optional<Rope> rope = read_sliding_rope(decoder);
  if (!rope) throw decoder.config().json().error("has sliding layers, but no sliding_attention in rope_parameters");
  list_sliding_layers(decoder, sliding);
  add_partial_sliding_rope(decoder, *rope);
}

}  // namespace

// Layers differ in their number of heads, and a gate scales each head's output or each of its elements.
void laguna(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 100352, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-6, "sliding_window": 512, "first_k_dense_replace": 1, "num_experts": 256,
    "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512,
    "moe_routed_scaling_factor": 1, "rope_parameters": {
      "full_attention": {"rope_theta": 500000, "partial_rotary_factor": 0.5},
      "sliding_attention": {"rope_theta": 10000, "partial_rotary_factor": 1}}})";
  const DecoderBuilder decoder(source, model, "laguna", {.defaults = kDefaults});
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_flag("norm_topk_prob", true);
  config.require_flag("moe_apply_router_weight_on_input", false);
  config.require_number("moe_router_logit_softcapping", 0);
  const Experts experts = declare_experts(decoder);
  const uint32_t dense_layers = leading_dense_layers(decoder);
  const uint32_t shared_width = config.count("shared_expert_intermediate_size");
  const std::vector<int32_t> heads = laguna_heads(decoder);
  declare_router(decoder, {.scale = config.positive("moe_routed_scaling_factor")});
  decoder.set("leading_dense_block_count", dense_layers);
  decoder.set("expert_shared_feed_forward_length", shared_width);
  decoder.set("attention.head_count", heads);
  add_laguna_window(decoder);
  add_rope(decoder, {.partial = true, .yarn_betas = true});
  add_embeddings(decoder);
  decoder.notice("runtime-differs",
                 "llama.cpp splits CR from LF, which Laguna's tokenizer keeps together, so text with Windows line ends "
                 "gets other tokens; no file can prevent that");

  for (LayerBuilder& layer : decoder.layers()) {
    Sizes& sizes = layer.sizes;
    sizes.heads = heads[layer.index];
    add_normed_attention(layer, {.qk_norm = QkNorm::per_head});
    // llama.cpp too tells the two kinds of gate by their shape.
    const View gate = layer.take("self_attn.g_proj.weight");
    const bool per_head = gate.shape() == Shape{sizes.heads, sizes.hidden};
    layer.add("attn_gate.weight", per_head ? gate : gate.expect({sizes.heads * sizes.head, sizes.hidden}));
    if (layer.index < dense_layers) {
      add_feed_forward(layer);
    } else {
      add_biased_experts(layer, experts);
      add_shared_expert(layer, shared_width);
    }
  }
}

const Registration kLaguna = {
    Family{.name = "Laguna",
           .kind = FamilyKind::moe,
           .classes = {"LagunaForCausalLM"},
           .model_types = {"laguna"},
           .architectures = {"laguna"},
           .convert = laguna},
    Architecture{.name = "laguna",
                 .tensors = {.layer = {"attn_norm", "attn_output", "attn_k_norm", "attn_gate", "ffn_norm"}},
                 .tokenizer = {.end_of_turn = "</assistant>"},
                 .lora = LoraLimits{}},
};

}  // namespace togguf::families
