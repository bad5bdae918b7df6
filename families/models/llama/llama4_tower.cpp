#include "families/blocks/tower.h"

namespace togguf::families {

// A tower with learned positions and two-dimensional RoPE, then a pixel shuffle and three layers.
void llama4_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "llama4", "vision_model", R"({
      "hidden_size": 768, "intermediate_size": 5632, "num_hidden_layers": 34, "num_attention_heads": 16,
      "image_size": 448, "patch_size": 14, "hidden_act": "gelu", "norm_eps": 1e-5, "pixel_shuffle_ratio": 0.5,
      "projector_input_dim": 4096, "projector_output_dim": 4096, "vision_output_dim": 7680})");
  const Config& config = tower.config();
  const uint64_t hidden = tower.hidden;
  const uint64_t side = tower.set_image_size(config.at("image_size"));
  const uint64_t merge = merge_of_ratio(config.at("pixel_shuffle_ratio"), side);
  config.require_text("hidden_act", {"gelu"});
  tower.require_rope_base(10000);
  tower.set_count("projector.scale_factor", merge);
  tower.set_epsilon(config.positive("norm_eps"));
  tower.set_activation(config.at("hidden_act"));
  tower.set_normalization();

  tower.notice("runtime-differs",
               "llama.cpp passes Llama 4's image tokens column by column instead of row by row; no projector file "
               "can prevent that");

  tower.copy_weight("v.patch_embd", "patch_embedding.linear", {hidden, kColors * tower.patch * tower.patch});
  tower.copy("v.class_embd", "class_embedding", {hidden});
  tower.copy("v.position_embd.weight", "positional_embedding_vlm", {side * side + 1, hidden});
  tower.copy_weight_and_bias("v.pre_ln", "layernorm_pre", {hidden});
  for (const ModuleBuilder& block : tower.blocks("model.layers")) {
    // post_attention_layernorm comes before the feed-forward network, so it is ln2. llama.cpp's converter names it
    // attn_post_norm, which its runtime applies to the attention's output instead.
    add_block(tower, block,
              {.attention_norm = "input_layernorm",
               .feed_forward_norm = "post_attention_layernorm",
               .attention = "self_attn",
               .qkv = Qkv::separate,
               .output = "o_proj"});
  }
  tower.copy_weight_and_bias("v.post_ln", "layernorm_post", {hidden});

  const uint64_t inner = config.count("projector_input_dim");
  const uint64_t outer = config.count("projector_output_dim");
  tower.copy_weight("mm.model.mlp.1", "vision_adapter.mlp.fc1", {inner, hidden * merge * merge});
  tower.copy_weight("mm.model.mlp.2", "vision_adapter.mlp.fc2", {outer, inner});
  tower.sibling("multi_modal_projector").copy_weight("mm.model.fc", "linear_1", {tower.text_hidden, outer});
}

}  // namespace togguf::families
