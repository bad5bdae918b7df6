#include "families/blocks/tower.h"

// Gated blocks, then a convolution over each 2 by 2 patches and a gated merger.
namespace togguf::families {
namespace {

// Adds all but the blocks, and returns the patches along the side of the image for which the tower was made.
uint64_t add_glm_tower_ends(const TowerBuilder& tower, uint64_t merger_width) {
  const Config& config = tower.config();
  tower.require_rope_base(10000);
  const uint64_t side = tower.set_image_size(config.at("image_size"));
  tower.set_epsilon(config.positive("rms_norm_eps"));
  tower.set_activation(config.at("hidden_act"));
  tower.set_normalization();

  add_two_frame_patches(tower);
  tower.copy("v.patch_embd.bias", "patch_embed.proj.bias", {tower.hidden});
  tower.copy_weight("v.post_ln", "post_layernorm", {tower.hidden});

  const uint64_t output = tower.text_hidden;
  tower.copy_weight_and_bias("mm.patch_merger", "downsample", {output, tower.hidden, 2, 2});
  tower.copy_weight("mm.model.fc", "merger.proj", {output, output});
  tower.copy_weight_and_bias("mm.post_norm", "merger.post_projection_norm", {output});
  tower.copy_weight("mm.gate", "merger.gate_proj", {merger_width, output});
  tower.copy_weight("mm.up", "merger.up_proj", {merger_width, output});
  tower.copy_weight("mm.down", "merger.down_proj", {output, merger_width});
  return side;
}

void add_glm_normed_blocks(const TowerBuilder& tower) {
  for (const ModuleBuilder& block : tower.blocks("blocks")) {
    add_block(tower, block,
              {.names = Projections(), .bias = tower.config().flag("attention_bias"), .norm_bias = false});
    block.copy_weight("attn_q_norm", "attn.q_norm", {tower.hidden / tower.heads});
    block.copy_weight("attn_k_norm", "attn.k_norm", {tower.hidden / tower.heads});
  }
}

}  // namespace

// Normalizes the patches and adds learned positions.
void glm4v_tower(const TowerJob& job) {
  TowerBuilder tower(job, "glm4v", "visual", R"({
      "hidden_size": 1536, "intermediate_size": 13696, "depth": 24, "num_heads": 12, "image_size": 336,
      "patch_size": 14, "hidden_act": "silu", "rms_norm_eps": 1e-5})");
  // intermediate_size is the merger's. The blocks are as wide as the language model.
  const uint64_t side = add_glm_tower_ends(tower, tower.feed_forward);
  tower.feed_forward = tower.text_hidden;
  tower.set_count("feed_forward_length", tower.feed_forward);

  tower.copy_weight("v.norm_embd", "post_conv_layernorm", {tower.hidden});
  tower.copy_weight("v.position_embd", "embeddings.position_embedding", {side * side, tower.hidden});
  tower.drop("embeddings.position_ids");
  for (const ModuleBuilder& block : tower.blocks("blocks")) {
    add_block(tower, block, {.names = Projections(), .bias = false, .norm_bias = false});
    if (tower.config().flag("attention_bias")) block.copy("attn_qkv.bias", "attn.qkv.bias", {3 * tower.hidden});
  }
}

// Normalizes queries and keys instead.
void glm_ocr_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "glm4v", "visual", R"({
      "hidden_size": 1024, "intermediate_size": 4096, "depth": 24, "num_heads": 16, "image_size": 336,
      "patch_size": 14, "hidden_act": "silu", "attention_bias": true, "rms_norm_eps": 1e-5})");
  add_glm_tower_ends(tower, kColors * tower.text_hidden);
  add_glm_normed_blocks(tower);
  tower.notice(
      "runtime-differs",
      "llama.cpp build 9222 normalizes each image patch, which GLM-OCR does not, so its image embeddings there differ "
      "from the source model's; no projector file can prevent that, but build 12651 is right");
}

// GLM-OCR's, with its gates cut off at a limit.
void glm5_next_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "glm5v", "visual", R"({
      "hidden_size": 1024, "intermediate_size": 4096, "depth": 24, "num_heads": 16, "image_size": 336,
      "patch_size": 14, "hidden_act": "silu", "attention_bias": true, "rms_norm_eps": 1e-5,
      "projection_intermediate_size": 10240, "swiglu_limit": 10})");
  tower.config().require_text("hidden_act", {"silu", "swish"});
  add_glm_tower_ends(tower, tower.config().count("projection_intermediate_size"));
  add_glm_normed_blocks(tower);
  tower.set("swiglu_clamp", tower.config().positive("swiglu_limit"));

  const Config processor(tower.image_processor().json(), R"({"min_image_tokens": 16, "max_image_tokens": 8000})");
  processor.require_number("patch_expand_factor", 1);
  const uint64_t pixels_per_token = 4 * tower.patch * tower.patch;
  tower.set_count("image_min_pixels", pixels_per_token * processor.count("min_image_tokens"));
  tower.set_count("image_max_pixels", pixels_per_token * processor.count("max_image_tokens"));
}

}  // namespace togguf::families
