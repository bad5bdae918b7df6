#include "families/blocks/delta_attention.h"

#include <cmath>

namespace togguf::families {
namespace {

uint64_t delta_size(const Config& config, std::string_view nested_key, Config::Keys keys) {
  const Config nested = delta_settings(config);
  return nested.has(nested_key) ? nested.count(nested_key) : config.count(keys);
}

// One for each head, stored as [1, 1, heads, 1], as a list, or in Kimi K3 as a list with padding.
View take_log_rates(const Checkpoint& gate, uint64_t heads) {
  const View stored = gate.take("A_log");
  return stored.shape().size() == 1 && stored.size(0) > heads ? stored.slice(0, 0, heads) : stored.reshape({heads});
}

}  // namespace

Config delta_settings(const Config& config) { return Config(config.find("linear_attn_config").value_or(Json())); }

void declare_delta_lower_bound(const DecoderBuilder& decoder, const Json& bound) {
  const auto value = bound.as<float>();
  if (!std::isfinite(value) || value >= 0) throw bound.error("should be a finite number below 0");
  decoder.set("kda.gate_lower_bound", value);
}

DeltaAttention::DeltaAttention(const DecoderBuilder& decoder, DeltaGates gates)
    : gates_(gates),
      head_(delta_size(decoder.config(), "head_dim", {"linear_head_dim", "head_dim"})),
      kernel_(delta_size(decoder.config(), "short_conv_kernel_size",
                         {"linear_conv_kernel_dim", "short_conv_kernel_size"})) {
  const auto heads = static_cast<double>(decoder.sizes.heads);
  const Config nested = delta_settings(decoder.config());
  nested.require_number("num_heads", heads);
  if (!nested.has("num_heads")) decoder.config().require_number("linear_num_heads", heads);
  decoder.set_count("ssm.conv_kernel", kernel_);
  decoder.set_count("kda.head_dim", head_);
}

void DeltaAttention::add_to(const LayerBuilder& layer, std::string_view module) const {
  const ModuleBuilder source = layer.part(module);
  const uint64_t hidden = layer.sizes.hidden;
  const uint64_t inner = layer.sizes.heads * head_;
  for (uint64_t i = 0; i < 3; ++i) {
    const char part = "qkv"[i];
    source.copy_weight(fmt::format("attn_{}", part), fmt::format("{}_proj", part), {inner, hidden});
    // transformers joins the three convolutions.
    const View taps = source.has("conv1d.weight")
                          ? source.take_depthwise("conv1d", 3 * inner, kernel_).slice(0, i * inner, inner)
                          : source.take_depthwise(fmt::format("{}_conv1d", part), inner, kernel_);
    source.add(fmt::format("ssm_conv1d_{}.weight", part), taps.reshape({1, inner, 1, kernel_}));
  }
  add_forget_gate(source.under("forget_gate").empty() ? source : source.part("forget_gate"), layer.sizes);
  source.copy_weight("ssm_beta", "b_proj", {layer.sizes.heads, hidden});
  if (gates_ == DeltaGates::low_rank || gates_ == DeltaGates::low_rank_listed) {
    source.copy_weight("ssm_g_a", "g_a_proj", {head_, hidden});
    source.copy_weight("ssm_g_b", "g_b_proj", {inner, head_});
  } else {
    source.copy_weight(gates_ == DeltaGates::full_rank ? "ssm_g_a" : "ssm_g", "g_proj", {inner, hidden});
  }
  source.copy_weight("ssm_norm", "o_norm", {head_});
  source.copy_weight("attn_output", source.spelling({"o_proj", "dense"}), {hidden, inner});
}

// Each of llama.cpp's loaders wants the rates with a sign and a shape of its own.
void DeltaAttention::add_forget_gate(const ModuleBuilder& gate, const Sizes& sizes) const {
  const uint64_t inner = sizes.heads * head_;
  const View rates = take_log_rates(gate, sizes.heads).exp();
  gate.copy("ssm_dt.bias", "dt_bias", {inner});
  if (gates_ == DeltaGates::full_rank) {
    gate.add("ssm_a", rates.reshape({sizes.heads, 1}));
    return gate.copy_weight("ssm_f_a", "f_proj", {inner, sizes.hidden});
  }
  gate.add("ssm_a", gates_ == DeltaGates::low_rank ? rates.times(-1).reshape({sizes.heads, 1}) : rates.times(-1));
  gate.copy_weight("ssm_f_a", "f_a_proj", {head_, sizes.hidden});
  gate.copy_weight("ssm_f_b", "f_b_proj", {inner, head_});
}

}  // namespace togguf::families
