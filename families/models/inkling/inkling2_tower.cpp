#include "families/blocks/tower.h"

namespace togguf::families {

// A vision transformer with a class token, learned positions and two-dimensional RoPE, then two layers over merged
// patches.
void inkling2_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "inkling2v", "visual", R"({
      "hidden_size": 1024, "num_hidden_layers": 23, "num_attention_heads": 16, "patch_size": 20, "hidden_act": "gelu",
      "layer_norm_eps": 1e-5, "mlp_ratio": 4, "spatial_merge_size": 2, "posemb_grid_size": 32,
      "projection_hidden_dim": 4096})");
  const Config& config = tower.config();
  const uint64_t hidden = tower.hidden;
  const uint64_t side = config.count("posemb_grid_size");
  const uint64_t merge = config.count({"spatial_merge_size", "adapter_merge_size"});
  if (!config.has("intermediate_size")) config.require_number("mlp_ratio", 4);
  config.require_text("hidden_act", {"gelu"});  // the exact one, which llama.cpp has built in here
  tower.require_rope_base(10000);
  tower.require_widening_feed_forward();
  tower.set_count("image_size", side * tower.patch);
  tower.set_count("spatial_merge_size", merge);
  tower.set_epsilon(config.positive("layer_norm_eps"));
  tower.set_normalization(Config(tower.image_processor().json(), R"({"image_mean": 0.5, "image_std": 0.5})"));

  const ModuleBuilder embeddings = tower.part("backbone.embeddings");
  embeddings.add("v.patch_embd.weight", patch_convolution(tower, embeddings.under("patch_embedding")));
  embeddings.copy("v.position_embd.weight", "position_embedding", {side * side, hidden});
  embeddings.copy("v.class_embd", "class_embedding", {hidden});
  embeddings.copy("v.class_position_embd.weight", "cls_position_embedding", {hidden});
  tower.copy_weight_and_bias("v.pre_ln", "backbone.ln_pre", {hidden});
  for (const ModuleBuilder& block : tower.blocks("backbone.layers")) {
    add_block(tower, block,
              {.attention_norm = "ln_1",
               .feed_forward_norm = "ln_2",
               .attention = "self_attn",
               .qkv = Qkv::separate,
               .output = "out_proj",
               .names = {.gate = "", .up = "c_fc", .down = "c_proj"}});
    block.copy("ls1.weight", "ls_1.gamma", {hidden});
    block.copy("ls2.weight", "ls_2.gamma", {hidden});
  }
  const uint64_t inner = config.count("projection_hidden_dim");
  tower.copy_weight("mm.1", "proj_in", {inner, merge * merge * hidden}, config.flag("projector_bias"));
  tower.copy_weight("mm.2", "proj_out", {tower.text_hidden, inner}, config.flag("projector_bias"));
}

}  // namespace togguf::families
