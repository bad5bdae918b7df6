#include "families/blocks/pixel_limits.h"
#include "families/blocks/prediction_layers.h"
#include "families/models/qwen/qwen2_5_vl_tower.h"
#include "families/registry.h"

namespace togguf::families {

Convert exaone4;

void exaone4_5(const Checkpoint& source, Model& model) {
  exaone4(source, model);
  drop_prediction_modules(source, {"mtp"});
}

// Qwen2.5-VL's, with heads that share keys and values.
void exaone4_5_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "exaone4_5", "visual", R"({
      "hidden_size": 3584, "intermediate_size": 3420, "depth": 32, "num_heads": 16, "num_key_value_heads": 8,
      "patch_size": 14, "hidden_act": "silu", "fullatt_block_indexes": [7, 15, 23, 31], "image_size": 560})");
  const uint64_t kv_heads = tower.config().count("num_key_value_heads");
  if (tower.heads % kv_heads != 0) throw tower.config().at("num_key_value_heads").error("does not divide num_heads");
  tower.set_count("attention.head_count_kv", kv_heads);
  add_qwen2_5_vl_tower_ends(tower);
  set_pixel_limits(tower);

  const uint64_t hidden = tower.hidden;
  for (const ModuleBuilder& block : tower.blocks("blocks")) {
    block.copy_weight("ln1", "norm1", {hidden});
    block.copy_weight_and_bias("attn_qkv", "attn.qkv", {hidden + 2 * kv_heads * (hidden / tower.heads), hidden});
    block.copy_weight_and_bias("attn_out", "attn.proj", {hidden, hidden});
    block.copy_weight("ln2", "norm2", {hidden});
    block.copy_weight_and_bias("ffn_gate", "mlp.gate_proj", {tower.feed_forward, hidden});
    block.copy_weight_and_bias("ffn_up", "mlp.up_proj", {tower.feed_forward, hidden});
    block.copy_weight_and_bias("ffn_down", "mlp.down_proj", {hidden, tower.feed_forward});
  }
}

const Registration kExaone45 = {
    Family{.name = "EXAONE 4.5",
           .kind = FamilyKind::vision,
           .classes = {"Exaone4_5_ForConditionalGeneration"},
           .model_types = {"exaone4_5"},
           .architectures = {"exaone4"},
           .convert = exaone4_5,
           .towers = Towers{.vision = exaone4_5_tower},
           .oldest_build = kTargetBuild},
};

}  // namespace togguf::families
