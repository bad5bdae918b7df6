#include "families/blocks/tower.h"

namespace togguf::families {

// Gated blocks with normalized queries and keys, then a convolution over each 2 by 2 patches and a gated merger.
void glm_ocr_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "glm4v", "visual", R"({
      "hidden_size": 1024, "intermediate_size": 4096, "depth": 24, "num_heads": 16, "image_size": 336,
      "patch_size": 14, "hidden_act": "silu", "attention_bias": true, "rms_norm_eps": 1e-5})");
  const Config& config = tower.config();
  tower.require_rope_base(10000);
  tower.set_image_size(config.at("image_size"));
  tower.set_epsilon(config.positive("rms_norm_eps"));
  tower.set_activation(config.at("hidden_act"));
  tower.set_normalization();

  tower.notice(
      "runtime-differs",
      "llama.cpp build 9222 normalizes each image patch, which GLM-OCR does not, so its image embeddings there differ "
      "from the source model's; no projector file can prevent that, but build 12651 is right");

  add_two_frame_patches(tower);
  tower.copy("v.patch_embd.bias", "patch_embed.proj.bias", {tower.hidden});
  for (const ModuleBuilder& block : tower.blocks("blocks")) {
    add_block(tower, block, {.names = Projections(), .bias = config.flag("attention_bias"), .norm_bias = false});
    block.copy_weight("attn_q_norm", "attn.q_norm", {tower.hidden / tower.heads});
    block.copy_weight("attn_k_norm", "attn.k_norm", {tower.hidden / tower.heads});
  }
  tower.copy_weight("v.post_ln", "post_layernorm", {tower.hidden});

  const uint64_t output = tower.text_hidden;
  const uint64_t width = kColors * output;
  tower.copy_weight_and_bias("mm.patch_merger", "downsample", {output, tower.hidden, 2, 2});
  tower.copy_weight("mm.model.fc", "merger.proj", {output, output});
  tower.copy_weight_and_bias("mm.post_norm", "merger.post_projection_norm", {output});
  tower.copy_weight("mm.gate", "merger.gate_proj", {width, output});
  tower.copy_weight("mm.up", "merger.up_proj", {width, output});
  tower.copy_weight("mm.down", "merger.down_proj", {output, width});
}

}  // namespace togguf::families
