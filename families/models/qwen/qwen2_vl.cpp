#include <algorithm>

#include "families/blocks/tower.h"
#include "families/registry.h"

namespace togguf::families {

// Plain blocks with two-dimensional RoPE, then two layers over each 2 by 2 patches.
void qwen2_vl_tower(const TowerJob& job) {
  TowerBuilder tower(job, "qwen2vl_merger", "visual", R"({
      "embed_dim": 1280, "hidden_size": 3584, "mlp_ratio": 4, "depth": 32, "num_heads": 16, "patch_size": 14,
      "hidden_act": "quick_gelu", "image_size": 560})");
  const Config& config = tower.config();
  const double width = static_cast<double>(tower.hidden) * as_positive(config.at("mlp_ratio"));
  tower.feed_forward = static_cast<uint64_t>(std::min<double>(width, kMaxCount));
  // llama.cpp would swap the two square projections.
  if (tower.feed_forward == tower.hidden) throw config.unsupported("mlp_ratio", "needs it to differ from 1");
  tower.set_count("feed_forward_length", tower.feed_forward);
  tower.require_rope_base(10000);
  tower.set_image_size(config.at("image_size"));
  // transformers reads no key for it.
  tower.set_epsilon(1e-6F);
  tower.set_activation(config.at("hidden_act"));
  tower.set_normalization();

  add_two_frame_patches(tower);
  for (const ModuleBuilder& block : tower.blocks("blocks")) add_block(tower, block, {.qkv = Qkv::split});
  const uint64_t merged = 4 * tower.hidden;
  tower.copy_weight_and_bias("v.post_ln", "merger.ln_q", {tower.hidden});
  tower.copy_weight_and_bias("mm.0", "merger.mlp.0", {merged, merged});
  tower.copy_weight_and_bias("mm.2", "merger.mlp.2", {tower.text_hidden, merged});
}

// The language model did not change between the two generations.
Convert qwen2_5_vl;

const Registration kQwen2Vl = {
    Family{.name = "Qwen2-VL",
           .kind = FamilyKind::vision,
           .classes = {"Qwen2VLForConditionalGeneration"},
           .model_types = {"qwen2_vl"},
           .architectures = {"qwen2vl"},
           .convert = qwen2_5_vl,
           .towers = Towers{.vision = qwen2_vl_tower}},
};

}  // namespace togguf::families
