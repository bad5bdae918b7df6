#include "families/blocks/activation.h"
#include "families/blocks/tower.h"

namespace togguf::families {

// SigLIP 2 at the image's own resolution, then a pixel unshuffle and two layers.
void lfm2_vl_tower(const TowerJob& job) {
  TowerBuilder tower(job, "lfm2", "vision_tower", R"({
      "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
      "num_patches": 256, "patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})");
  const Config outer(job.source.config(), R"({
      "downsample_factor": 2, "projector_hidden_size": 2560, "projector_bias": true,
      "projector_use_layernorm": true, "projector_hidden_act": "gelu"})");
  require_gelu(tower, outer, "projector_hidden_act");
  // The first release stored no layers past vision_feature_layer. transformers runs all that are stored.
  const int64_t kept = tower.layers + int64_t{outer.get("vision_feature_layer", -1)} + 1;
  if (kept > 0 && kept < tower.layers && tower.under(fmt::format("vision_model.encoder.layers.{}", kept)).empty() &&
      tower.under(fmt::format("encoder.layers.{}", kept)).empty()) {
    tower.layers = static_cast<uint32_t>(kept);
    tower.set("block_count", tower.layers);
  }
  // llama.cpp demands a size, but follows the image's.
  tower.set_count("image_size", 256);
  const uint64_t merge = outer.count("downsample_factor");
  tower.set_count("projector.scale_factor", merge);

  const ModuleBuilder embeddings = add_siglip(tower);
  const uint64_t side = grid_side(tower.config().at("num_patches"));
  tower.add("v.patch_embd.weight", patch_convolution(tower, embeddings.under("patch_embedding")));
  embeddings.copy("v.patch_embd.bias", "patch_embedding.bias", {tower.hidden});
  embeddings.copy_weight("v.position_embd", "position_embedding", {side * side, tower.hidden});

  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  const uint64_t merged = tower.hidden * merge * merge;
  const uint64_t width = outer.count("projector_hidden_size");
  const bool bias = outer.flag("projector_bias");
  if (outer.flag("projector_use_layernorm")) projector.copy_weight_and_bias("mm.input_norm", "layer_norm", {merged});
  projector.copy_weight("mm.1", "linear_1", {width, merged}, bias);
  projector.copy_weight("mm.2", "linear_2", {tower.text_hidden, width}, bias);
  // llama.cpp's loader demands both biases.
  if (!bias) {
    tower.add("mm.1.bias", View::filled({width}, 0));
    tower.add("mm.2.bias", View::filled({tower.text_hidden}, 0));
  }
}

}  // namespace togguf::families
