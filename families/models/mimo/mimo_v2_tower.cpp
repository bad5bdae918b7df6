#include <algorithm>

#include "families/blocks/pixel_limits.h"
#include "families/blocks/tower.h"

namespace togguf::families {
namespace {

constexpr int32_t kMimoFullAttention = -1;

// For each block: full attention, or a window along the rows (0) or the columns (1).
std::vector<int32_t> add_mimo_windows(const TowerBuilder& tower) {
  const Config& config = tower.config();
  const Json stated = config.at("vit_window_attn_types");
  const auto modes = stated.as<std::vector<int32_t>>();
  const auto full = config.get<std::vector<uint32_t>>("fullatt_block_indexes");
  if (modes.size() != tower.layers) throw stated.error(fmt::format("should have {} items", tower.layers));
  for (uint32_t i = 0; i < tower.layers; ++i) {
    if (std::ranges::count(full, i) > 0 ? modes[i] != kMimoFullAttention : modes[i] != 0 && modes[i] != 1) {
      throw stated.error("should be -1 for the blocks in fullatt_block_indexes, and 0 or 1 for the others");
    }
  }
  config.require_flag("use_sink", true);
  tower.set("wa_pattern_mode", modes);
  tower.set("window_size", config.count("visual_token_window_size"));
  return modes;
}

}  // namespace

// Like Qwen2.5-VL's, with shared heads of keys, and windows that have sinks and run along rows or columns.
void mimo_v2_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "mimovl", "visual", R"({
      "image_size": 560, "num_key_value_heads": 8, "qk_channels": 64, "hidden_act": "silu", "rms_norm_eps": 1e-6,
      "use_sink": false})");
  const Config& config = tower.config();
  const uint64_t hidden = tower.hidden;
  const uint64_t head = config.count("qk_channels");
  const uint64_t kv_heads = config.count("num_key_value_heads");
  if (head % 4 != 0) throw config.at("qk_channels").error("is no multiple of 4");
  if (tower.heads % kv_heads != 0) throw config.at("num_key_value_heads").error("does not divide num_heads");
  config.require_number("kv_channels", static_cast<double>(head));
  config.require_number("rope_theta", 10000);
  tower.require_widening_feed_forward();
  tower.set_count("attention.head_count_kv", kv_heads);
  tower.set_image_size(config.at("image_size"));
  tower.set_epsilon(config.positive("rms_norm_eps"));
  tower.set_activation(config.at("hidden_act"));
  tower.set_normalization();
  set_pixel_limits(tower);
  const std::vector<int32_t> modes = add_mimo_windows(tower);

  add_two_frame_patches(tower);
  for (auto mode = modes.begin(); const ModuleBuilder& block : tower.blocks("blocks")) {
    block.copy_weight("ln1", "norm1", {hidden});
    block.copy_weight_and_bias("attn_qkv", "attn.qkv", {(tower.heads + 2 * kv_heads) * head, hidden});
    block.copy_weight_and_bias("attn_out", "attn.proj", {hidden, tower.heads * head});
    if (*mode++ != kMimoFullAttention) block.copy("attn_sinks", "attn.sinks", {tower.heads});
    block.copy_weight("ln2", "norm2", {hidden});
    block.copy_weight_and_bias("ffn_gate", "mlp.gate_proj", {tower.feed_forward, hidden});
    block.copy_weight_and_bias("ffn_up", "mlp.up_proj", {tower.feed_forward, hidden});
    block.copy_weight_and_bias("ffn_down", "mlp.down_proj", {hidden, tower.feed_forward});
  }
  tower.copy_weight("v.post_ln", "merger.ln_q", {hidden}, tower.has("merger.ln_q.bias"));
  tower.copy_weight("mm.0", "merger.mlp.0", {4 * hidden, 4 * hidden});
  tower.copy_weight("mm.2", "merger.mlp.2", {tower.text_hidden, 4 * hidden});
}

}  // namespace togguf::families
