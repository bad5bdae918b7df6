#include "families/models/qwen/qwen2_5_vl_tower.h"

#include <algorithm>

namespace togguf::families {

namespace {

// llama.cpp gives full attention to the last block of each period, and a window to the rest.
uint32_t full_attention_period(const TowerBuilder& tower) {
  auto full = tower.config().get<std::vector<uint32_t>>("fullatt_block_indexes");
  std::erase_if(full, [&](uint32_t index) { return index >= tower.layers; });
  const uint32_t period = (full.empty() ? tower.layers : std::ranges::min(full)) + 1;
  for (uint32_t i = 0; i < tower.layers; ++i) {
    if (((i + 1) % period == 0) != (std::ranges::count(full, i) > 0)) {
      throw tower.config().unsupported("fullatt_block_indexes", "supports only full attention in every Nth block");
    }
  }
  return period;
}

}  // namespace

void add_qwen2_5_vl_tower_ends(const TowerBuilder& tower) {
  tower.config().require_number("window_size", 112);
  tower.require_rope_base(10000);
  tower.require_widening_feed_forward();
  tower.set_image_size(tower.config().at("image_size"));
  tower.set("n_wa_pattern", full_attention_period(tower));
  // transformers reads no key for it.
  tower.set_epsilon(1e-6F);
  tower.set_activation(tower.config().at("hidden_act"));
  tower.set_normalization();

  add_two_frame_patches(tower);
  const uint64_t merged = 4 * tower.hidden;
  tower.copy_weight("v.post_ln", "merger.ln_q", {tower.hidden});
  tower.copy_weight_and_bias("mm.0", "merger.mlp.0", {merged, merged});
  tower.copy_weight_and_bias("mm.2", "merger.mlp.2", {tower.text_hidden, merged});
}

// Gated blocks with windowed attention, then two layers over each 2 by 2 patches.
void qwen2_5_vl_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "qwen2.5vl_merger", "visual", R"({
      "hidden_size": 3584, "intermediate_size": 3420, "depth": 32, "num_heads": 16, "patch_size": 14,
      "hidden_act": "silu", "fullatt_block_indexes": [7, 15, 23, 31], "image_size": 560})");
  add_qwen2_5_vl_tower_ends(tower);
  for (const ModuleBuilder& block : tower.blocks("blocks")) {
    add_block(tower, block, {.qkv = Qkv::split, .names = Projections(), .norm_bias = false});
  }
}

}  // namespace togguf::families
