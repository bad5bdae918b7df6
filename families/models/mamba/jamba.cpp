#include <algorithm>

#include "families/blocks/attention.h"
#include "families/blocks/feed_forward.h"
#include "families/blocks/layer_types.h"
#include "families/blocks/mamba1.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

std::vector<bool> jamba_layers(const DecoderBuilder& decoder, std::string_view kind) {
  const uint32_t period = decoder.config().count(fmt::format("{}_layer_period", kind));
  const auto offset = decoder.config().get<uint32_t>(fmt::format("{}_layer_offset", kind));
  std::vector<bool> marked(decoder.layer_count());
  for (uint32_t i = 0; i < marked.size(); ++i) marked[i] = i % period == offset;
  return marked;
}

}  // namespace

// Its attention has no positions.
void jamba(const Checkpoint& source, Model& model) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 65536, "num_key_value_heads": 8, "max_position_embeddings": 262144, "rms_norm_eps": 1e-6,
    "num_experts": 16, "num_experts_per_tok": 2, "expert_layer_period": 2, "expert_layer_offset": 1,
    "attn_layer_period": 8, "attn_layer_offset": 4, "mamba_d_state": 16, "mamba_d_conv": 4, "mamba_conv_bias": true})";
  const DecoderBuilder decoder(source, model, "jamba", {.defaults = kDefaults});
  decoder.config().require_number("mamba_expand", 2);
  require_square_attention(decoder);
  const Mamba1 mixer(decoder);
  const std::vector<bool> attends = jamba_layers(decoder, "attn");
  const std::vector<bool> sparse = jamba_layers(decoder, "expert");
  std::optional<Experts> experts;
  if (decoder.config().count("num_experts") > 1) experts = declare_experts(decoder, "intermediate_size");
  if (std::ranges::count(attends, true) == 0) note_no_full_attention(decoder);
  decoder.set_by_layer("attention.head_count_kv", attends, decoder.sizes.kv_heads, 0);
  add_embeddings(decoder, {.final_norm = "final_layernorm"});

  for (const LayerBuilder& layer : decoder.layers()) {
    layer.add_norm("attn_norm", "input_layernorm");
    if (attends[layer.index]) {
      add_attention(layer);
    } else {
      mixer.add_to(layer, "mamba", /*normed=*/true);
    }
    layer.add_norm("ffn_norm", "pre_ff_layernorm");
    if (experts && sparse[layer.index]) {
      add_experts(layer, *experts, {.module = "feed_forward", .router = "router"});
    } else {
      add_feed_forward(layer, {.module = "feed_forward"});
    }
  }
}

const Registration kJamba = {
    Family{.name = "Jamba, dense too",
           .kind = FamilyKind::moe,
           .classes = {"JambaForCausalLM"},
           .model_types = {"jamba"},
           .architectures = {"jamba"},
           .convert = jamba},
    Architecture{
        .name = "jamba",
        .oldest_build = kOldestBuild,
        .tensors = {.layer = {"attn_norm", "ffn_norm"},
                    .layer_rules = {{.one_of = {"attn_output", "ssm_out"}}, {.one_of = {"ffn_down", "ffn_down_exps"}}},
                    .usual_blocks = false},
        .lora = LoraLimits{}},
};

}  // namespace togguf::families
