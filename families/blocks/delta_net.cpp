#include "families/blocks/delta_net.h"

#include "families/blocks/attention.h"
#include "families/blocks/layer_types.h"

namespace togguf::families {

DeltaNet::DeltaNet(const DecoderBuilder& decoder, Layout layout, const DeltaNetOptions& options)
    : layout_(layout),
      key_heads_(decoder.config().count("linear_num_key_heads")),
      value_heads_(decoder.config().count("linear_num_value_heads")),
      head_(decoder.config().count("linear_key_head_dim")),
      kernel_(decoder.config().count("linear_conv_kernel_dim")) {
  const Config& config = decoder.config();
  config.require_flag("attention_bias", false);
  config.require_flag("attn_output_gate", true);
  if (!options.sigmoid_gate) {
    config.require_text("output_gate_type", {"silu", "swish"});
  } else if (config.get<std::string_view>("output_gate_type", "") != "sigmoid") {
    throw config.unsupported("output_gate_type", "supports only \"sigmoid\" for this family");
  }
  if (config.count("linear_value_head_dim") != head_) {
    throw config.unsupported("linear_value_head_dim", "needs it to equal linear_key_head_dim");
  }
  if (value_heads_ % key_heads_ != 0) {
    throw config.unsupported("linear_num_value_heads", "needs a multiple of linear_num_key_heads");
  }
  const auto stated_interval = config.get<uint32_t>("full_attention_interval", 4);
  linear_ = config.has("layer_types") ? decoder.marked_layers("layer_types", "linear_attention", options.attention_type)
                                      : periodic_layers(decoder.layer_count(), stated_interval);
  const uint32_t period = period_of(decoder, linear_);
  if (period == 0) note_no_full_attention(decoder);
  decoder.set("full_attention_interval", period != 0 ? period : decoder.layer_count() + 1);
  decoder.set_count("ssm.conv_kernel", kernel_);
  decoder.set_count("ssm.state_size", head_);
  decoder.set_count("ssm.group_count", key_heads_);
  decoder.set_count("ssm.time_step_rank", value_heads_);
  decoder.set_count("ssm.inner_size", value_heads_ * head_);
}

void DeltaNet::add_to(const LayerBuilder& layer) const {
  layer.add_norm("attn_norm", "input_layernorm");
  add_without_norms(layer);
  layer.add_norm("post_attention_norm", "post_attention_layernorm");
}

void DeltaNet::add_without_norms(const LayerBuilder& layer) const {
  if (is_linear(layer.index)) return add_linear_attention(layer);
  add_attention(layer, {.qk_norm = QkNorm::per_head, .gated_query = true});
}

void DeltaNet::add_linear_attention(const LayerBuilder& layer) const {
  const ModuleBuilder source = layer.part("linear_attn");
  const uint64_t hidden = layer.sizes.hidden;
  const uint64_t channels = (2 * key_heads_ + value_heads_) * head_;
  if (layout_ == Layout::fused) add_fused_inputs(source, hidden);
  if (layout_ == Layout::separate) add_separate_inputs(source, hidden);
  source.add("ssm_conv1d.weight", values_in_head_order(source.take_depthwise("conv1d", channels, kernel_)));
  source.add("ssm_dt.bias", in_head_order(source.take("dt_bias", {value_heads_}), 0));
  source.add("ssm_a", in_head_order(source.take("A_log", {value_heads_}), 0).exp().times(-1));
  source.copy_weight("ssm_norm", "norm", {head_});  // the one norm that does not add 1 to its weight
  source.add("ssm_out.weight", in_head_order(source.take("out_proj.weight", {hidden, value_heads_ * head_}), 1));
}

// Stored key head by key head, each as [q, k, v, z]. llama.cpp wants all q, all k and all v, and z apart.
void DeltaNet::add_fused_inputs(const ModuleBuilder& source, uint64_t hidden) const {
  const uint64_t values = value_heads_ / key_heads_ * head_;
  const auto [q, k, v, z] = source.take("in_proj_qkvz.weight", {key_heads_ * 2 * (head_ + values), hidden})
                                .reshape({key_heads_, 2 * (head_ + values), hidden})
                                .split(1, {head_, head_, values, values});
  const auto as_rows = [hidden](const View& part) { return part.reshape({part.size(0) * part.size(1), hidden}); };
  source.add("attn_qkv.weight", View::concat({as_rows(q), as_rows(k), as_rows(v)}));
  source.add("attn_gate.weight", as_rows(z));
  source.copy_weight("ssm_ba", "in_proj_ba", {2 * value_heads_, hidden});
}

void DeltaNet::add_separate_inputs(const ModuleBuilder& source, uint64_t hidden) const {
  const uint64_t channels = (2 * key_heads_ + value_heads_) * head_;
  source.add("attn_qkv.weight", values_in_head_order(source.take("in_proj_qkv.weight", {channels, hidden})));
  source.add("attn_gate.weight", in_head_order(source.take("in_proj_z.weight", {value_heads_ * head_, hidden}), 0));
  source.add("ssm_beta.weight", in_head_order(source.take("in_proj_b.weight", {value_heads_, hidden}), 0));
  source.add("ssm_alpha.weight", in_head_order(source.take("in_proj_a.weight", {value_heads_, hidden}), 0));
}

// The value heads of one key head are stored together: [A0 A1 B0 B1]. For Qwen3.5 llama.cpp repeats the key heads as
// a whole, so it wants [A0 B0 A1 B1].
View DeltaNet::in_head_order(const View& view, size_t axis) const {
  if (layout_ == Layout::fused) return view;
  const uint64_t outer = axis == 0 ? 1 : view.size(0);
  const uint64_t inner = element_count(view.shape()) / outer / value_heads_;
  const View heads = view.reshape({outer, key_heads_, value_heads_ / key_heads_, inner});
  if (axis != 0) return heads.transpose(1, 2).reshape(view.shape());
  // Transposed as a whole, the matrix would be a single job, too large for the default memory.
  std::vector<View> parts;
  parts.reserve(heads.size(2));
  for (uint64_t i = 0; i < heads.size(2); ++i) parts.push_back(heads.select(2, i));
  return View::concat(parts).reshape(view.shape());
}

// The same for the last rows of [all q, all k, all v].
View DeltaNet::values_in_head_order(const View& channels) const {
  if (layout_ == Layout::fused) return channels;
  const auto [queries_and_keys, values] = channels.split(0, {2 * key_heads_ * head_, value_heads_ * head_});
  return View::concat({queries_and_keys, in_head_order(values, 0)});
}

RequiredTensors delta_net_tensors() {
  return {.layer = {"attn_norm", "post_attention_norm"},
          .layer_rules = {{.one_of = {"attn_output", "ssm_out"}}, {.given = "attn_output", .one_of = {"attn_k_norm"}}},
          .gated_query = true};
}

}  // namespace togguf::families
