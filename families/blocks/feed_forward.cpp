#include "families/blocks/feed_forward.h"

namespace togguf::families {
namespace {

View stack_experts(const Checkpoint& source, uint64_t count, std::string_view projection, const Shape& shape) {
  std::vector<View> parts;
  parts.reserve(count);
  for (uint64_t i = 0; i < count; ++i) parts.push_back(source.take(fmt::format("{}.{}.weight", i, projection), shape));
  return View::stack(parts);
}

// A fused tensor is a bare parameter in transformers, but some tools save it as a module's weight.
std::string fused_name(const Checkpoint& source, const std::string& projection) {
  return source.has(projection + ".weight") ? projection + ".weight" : projection;
}

void add_fused_experts(const LayerBuilder& layer, const Checkpoint& source, const Experts& experts, bool gated) {
  const uint64_t hidden = layer.sizes.hidden;
  const Shape up_shape = {experts.count, gated ? 2 * experts.width : experts.width, hidden};
  const Shape down_shape = {experts.count, hidden, experts.width};
  View up = source.take(fused_name(source, gated ? "gate_up_proj" : "up_proj"));
  View down = source.take(fused_name(source, "down_proj"));
  // Some releases store [expert, in, out]. With a gate at most one of the two is square, so the shapes tell.
  const auto swapped = [](const Shape& shape) { return Shape{shape[0], shape[2], shape[1]}; };
  const bool square = up_shape == swapped(up_shape);
  if (gated && (square ? down.shape() == swapped(down_shape) : up.shape() == swapped(up_shape))) {
    up = up.transpose(1, 2);
    down = down.transpose(1, 2);
  }
  up.expect(up_shape);
  if (gated) layer.add("ffn_gate_exps.weight", up.slice(1, 0, experts.width));
  layer.add("ffn_up_exps.weight", up.slice(1, gated ? experts.width : 0, experts.width));
  layer.add("ffn_down_exps.weight", down.expect(down_shape));
}

}  // namespace

void add_feed_forward(const LayerBuilder& layer, const FeedForwardOptions& options) {
  const ModuleBuilder source = layer.part(options.module);
  const uint64_t hidden = layer.sizes.hidden;
  const uint64_t width = options.width.value_or(layer.sizes.feed_forward);
  if (width == 0) throw layer.text_config().error("has no intermediate_size that is one number");
  const auto add = [&](std::string_view role, std::string_view source_name, const Shape& shape) {
    source.copy_weight(fmt::format("ffn_{}{}", role, options.suffix), source_name, shape, options.bias);
  };
  if (options.may_be_fused && source.has("gate_up_proj.weight")) {
    const auto [gate, up] = source.take("gate_up_proj.weight", {2 * width, hidden}).split(0, {width, width});
    layer.add(fmt::format("ffn_gate{}.weight", options.suffix), gate);
    layer.add(fmt::format("ffn_up{}.weight", options.suffix), up);
  } else {
    if (!options.names.gate.empty()) add("gate", options.names.gate, {width, hidden});
    add("up", options.names.up, {width, hidden});
  }
  add("down", options.names.down, {hidden, width});
}

Experts declare_experts(const DecoderBuilder& decoder, std::string_view width_key) {
  return declare_experts(decoder, decoder.config(), width_key);
}

Experts declare_experts(const DecoderBuilder& decoder, const Config& config, std::string_view width_key) {
  const uint32_t count =
      config.count_up_to({"n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"}, kMaxExperts);
  const Json used = config.at({"num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_top_k"});
  const Experts experts = {count, as_count(used), config.count(width_key)};
  if (experts.used > experts.count) {
    throw used.error(fmt::format("is {}, but there are only {} experts", experts.used, experts.count));
  }
  decoder.set_count("expert_count", experts.count);
  decoder.set_count("expert_used_count", experts.used);
  decoder.set_count("expert_feed_forward_length", experts.width);
  return experts;
}

void declare_routing(const DecoderBuilder& decoder, const Experts& experts, Gating gating) {
  const Config& config = decoder.config();
  decoder.set("expert_gating_func", static_cast<uint32_t>(gating));
  decoder.set("expert_weights_norm", config.flag(config.spelling({"norm_topk_prob", "moe_renormalize"})));
  decoder.set("expert_weights_scale",
              config.has("routed_scaling_factor") ? config.positive("routed_scaling_factor") : 1.0F);

  const std::string_view groups_key = config.spelling({"n_group", "num_expert_group"});
  uint32_t groups = config.has(groups_key) ? config.count(groups_key) : 1;
  uint32_t used = config.has("topk_group") ? config.count("topk_group") : groups;
  if (used > groups) throw config.at("topk_group").error("is more than n_group");
  // Choosing every group is choosing none, which is the only way that llama.cpp lets one say it.
  if (used == groups || config.get<std::string_view>("topk_method", "") == "greedy") groups = used = 1;
  if (experts.count % groups != 0 || experts.count / groups < 2) {
    throw config.unsupported(groups_key, "needs equal groups of at least 2 experts");
  }
  // transformers and llama.cpp would each fill up with other experts of the groups that lost.
  if (experts.count / groups * used < experts.used) {
    throw config.at("topk_group").error("leaves fewer experts than num_experts_per_tok");
  }
  decoder.set("expert_group_count", groups);
  decoder.set("expert_group_used_count", used);
}

std::string_view sparse_block(const LayerBuilder& layer) {
  return layer.under("mlp").empty() ? "block_sparse_moe" : "mlp";
}

void add_experts(const LayerBuilder& layer, const Experts& experts, const ExpertOptions& options) {
  const ModuleBuilder block = layer.part(options.module);
  const uint64_t hidden = layer.sizes.hidden;
  if (!options.router.empty()) block.copy_weight("ffn_gate_inp", options.router, {experts.count, hidden});

  const Checkpoint source = block.under("experts");
  const bool gated = !options.names.gate.empty();
  if (source.has(fused_name(source, "down_proj")) || source.has(fused_name(source, "gate_up_proj"))) {
    return add_fused_experts(layer, source, experts, gated);
  }
  const Shape widening = {experts.width, hidden};
  if (gated) layer.add("ffn_gate_exps.weight", stack_experts(source, experts.count, options.names.gate, widening));
  layer.add("ffn_up_exps.weight", stack_experts(source, experts.count, options.names.up, widening));
  layer.add("ffn_down_exps.weight", stack_experts(source, experts.count, options.names.down, {hidden, experts.width}));
}

}  // namespace togguf::families
