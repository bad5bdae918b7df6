#include "families/models/granite/granite.h"

#include "families/blocks/rope.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// input_linear holds the gate's rows and then the up projection's. `outer` is the axis of experts, if there is one.
void add_granite_network(const ModuleBuilder& network, std::string_view suffix, const Shape& outer, uint64_t hidden,
                         uint64_t width) {
  const auto shape = [&outer](uint64_t rows, uint64_t columns) {
    Shape whole = outer;
    whole.insert(whole.end(), {rows, columns});
    return whole;
  };
  const auto [gate, up] =
      network.take("input_linear.weight", shape(2 * width, hidden)).split(outer.size(), {width, width});
  network.add(fmt::format("ffn_gate{}.weight", suffix), gate);
  network.add(fmt::format("ffn_up{}.weight", suffix), up);
  network.copy_weight(fmt::format("ffn_down{}", suffix), "output_linear", shape(hidden, width));
}

}  // namespace

DecoderBuilder granite_decoder(const Checkpoint& source, Model& model, std::string_view architecture) {
  constexpr std::string_view kDefaults = R"({
    "vocab_size": 32000, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6, "rope_theta": 10000,
    "embedding_multiplier": 1, "attention_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1,
    "num_local_experts": 8, "num_experts_per_tok": 2, "mamba_n_heads": 128, "mamba_n_groups": 1, "mamba_d_state": 256,
    "mamba_d_conv": 4, "mamba_conv_bias": true})";
  DecoderBuilder decoder(source, model, architecture, {.defaults = kDefaults});
  declare_granite_multipliers(decoder);
  return decoder;
}

void declare_granite_multipliers(const DecoderBuilder& decoder) {
  decoder.set("embedding_scale", decoder.config().positive("embedding_multiplier"));
  decoder.set("attention.scale", decoder.config().positive("attention_multiplier"));
  decoder.set("residual_scale", decoder.config().positive("residual_multiplier"));
  decoder.set("logit_scale", decoder.config().positive("logits_scaling"));
}

AttentionOptions granite_attention(const Config& config) {
  const bool bias = config.flag("attention_bias");
  return {.interleave_rope = true, .qkv_bias = bias, .output_bias = bias};
}

Architecture granite_record(std::string_view name) {
  return {.name = name,
          .oldest_build = kOldestBuild,
          .tensors = {.layer = {"attn_norm", "ffn_norm"}, .layer_rules = {{.one_of = {"attn_output", "ssm_out"}}}},
          .lora = LoraLimits{}};
}

GraniteExperts::GraniteExperts(const DecoderBuilder& decoder, uint32_t default_shared_width)
    : shared_width_(decoder.config().get("shared_intermediate_size", default_shared_width)) {
  if (decoder.config().get<uint32_t>("num_local_experts") == 0) {
    if (shared_width_ == 0) throw decoder.config().unsupported("shared_intermediate_size", "needs it, or experts");
    decoder.set_count("feed_forward_length", shared_width_);
    return;
  }
  experts_ = declare_experts(decoder, "intermediate_size");
  if (shared_width_ != 0) decoder.set_count("expert_shared_feed_forward_length", shared_width_);
}

void GraniteExperts::add_to(const LayerBuilder& layer, bool fused_shared) const {
  const uint64_t hidden = layer.sizes.hidden;
  const ModuleBuilder block = layer.part("block_sparse_moe");
  if (experts_ && !block.under("switch_mlp").empty()) {
    // As MLX saves them.
    const Shape widening = {experts_->count, experts_->width, hidden};
    block.copy_weight("ffn_gate_inp", "router.layer", {experts_->count, hidden});
    block.copy_weight("ffn_gate_exps", "switch_mlp.gate_proj", widening);
    block.copy_weight("ffn_up_exps", "switch_mlp.up_proj", widening);
    block.copy_weight("ffn_down_exps", "switch_mlp.down_proj", {experts_->count, hidden, experts_->width});
  } else if (experts_ && block.under("experts").empty()) {
    block.copy_weight("ffn_gate_inp", "router.layer", {experts_->count, hidden});
    add_granite_network(block, "_exps", {experts_->count}, hidden, experts_->width);
  } else if (experts_) {
    add_experts(layer, *experts_, {.module = "block_sparse_moe", .router = "router"});
  }
  if (shared_width_ != 0 && fused_shared) {
    layer.copy_weight("ffn_up_shexp", "shared_mlp.input_linear", {2 * shared_width_, hidden});
    layer.copy_weight("ffn_down_shexp", "shared_mlp.output_linear", {hidden, shared_width_});
  } else if (shared_width_ != 0) {
    add_granite_network(layer.part("shared_mlp"), experts_ ? "_shexp" : "", {}, hidden, shared_width_);
  }
}

void granite(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder = granite_decoder(source, model, "granite");
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, granite_attention(decoder.config()));
    add_feed_forward(layer, {.bias = decoder.config().flag("mlp_bias")});
  }
}

void granite_moe(const Checkpoint& source, Model& model) {
  const DecoderBuilder decoder = granite_decoder(source, model, "granitemoe");
  decoder.config().count("num_local_experts");  // which only Granite 4 may have none of
  const GraniteExperts experts(decoder, /*default_shared_width=*/0);
  add_rope(decoder, {.frequency_factors = true, .long_rope = true});
  add_embeddings(decoder);
  for (const LayerBuilder& layer : decoder.layers()) {
    add_normed_attention(layer, granite_attention(decoder.config()));
    experts.add_to(layer);
  }
}

const Registration kGranite = {
    Family{.name = "Granite 3",
           .classes = {"GraniteForCausalLM"},
           .model_types = {"granite"},
           .architectures = {"granite"},
           .convert = granite},
    Family{.name = "Granite 3 MoE",
           .kind = FamilyKind::moe,
           .classes = {"GraniteMoeForCausalLM", "GraniteMoeSharedForCausalLM"},
           .model_types = {"granitemoe", "granitemoeshared"},
           .architectures = {"granitemoe"},
           .convert = granite_moe},
    granite_record("granite"),
    granite_record("granitemoe"),
};

}  // namespace togguf::families
