#include "families/blocks/stored_values.h"
#include "families/blocks/tower.h"

namespace togguf::families {
namespace {

// The model shows its first layer an image once for each frame. llama.cpp shows it once, to the sum of their weights.
View sum_of_frames(const TowerBuilder& tower) {
  const uint64_t frames = tower.config().count("patch_temporal");
  const Shape kernel = {tower.hidden, kColors, tower.patch, tower.patch};
  const uint64_t width = kColors * tower.patch * tower.patch;
  const std::vector<float> weights =
      read_stored_weights(tower.take("patch_embedder.patch_embedding.weight", {tower.hidden, frames * width}));
  std::vector<float> sums(element_count(kernel));
  for (size_t i = 0; i < weights.size(); ++i) sums[i / (frames * width) * width + i % width] += weights[i];
  return View::constant(std::move(sums)).reshape(kernel);
}

// Every fourth block and the last see the whole image, and the others a window as large as the table of positions.
void require_muse_windows(const TowerBuilder& tower) {
  if (!tower.config().has("layer_types")) return;
  std::vector<std::string> usual;
  for (uint32_t i = 1; i <= tower.layers; ++i) {
    usual.emplace_back(i % 4 == 0 || i == tower.layers ? "full_attention" : "window_attention");
  }
  if (tower.config().get<std::vector<std::string>>("layer_types") != usual) {
    throw tower.config().unsupported("layer_types", "has full attention in every fourth block and the last");
  }
}

}  // namespace

// The tower of Muse Glimmer and Muse Spark: learned positions and two-dimensional RoPE, then three layers over
// merged patches. The language model's graph applies the norm that follows them.
void muse_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "muse-glimmer", "vision_tower", R"({
      "hidden_size": 1536, "intermediate_size": 8960, "num_hidden_layers": 50, "num_attention_heads": 16,
      "patch_size": 14, "patch_temporal": 2, "merge_size": 2, "pos_emb_height": 32, "pos_emb_width": 32})");
  const Config& config = tower.config();
  const Config outer(job.source.config(), R"({"projector_hidden_size": 4096})");
  const uint64_t side = config.count("pos_emb_height");
  const uint64_t merge = config.count("merge_size");
  const uint64_t width = outer.count("projector_hidden_size");
  if (config.count("pos_emb_width") != side) throw config.unsupported("pos_emb_width", "needs a square table");
  config.require_text("hidden_act", {"gelu"});
  outer.require_text("projector_hidden_act", {"gelu"});
  // The key reaches only the norms around the blocks, and llama.cpp has one epsilon.
  config.require_number("layer_norm_eps", 1e-5);
  require_muse_windows(tower);
  tower.require_whole_heads();
  tower.require_rope_base(10000);
  tower.set_count("image_size", side * tower.patch * merge);
  tower.set_count("spatial_merge_size", merge);
  tower.set_epsilon(1e-5F);
  tower.set_normalization();
  tower.notice("runtime-differs",
               fmt::format("in images of more than {} pixels along a side, llama.cpp gives the patches at the edge "
                           "slightly other positions than the source model; no file can prevent that",
                           side * tower.patch));

  tower.add("v.patch_embd.weight", sum_of_frames(tower));
  tower.copy_weight("v.position_embd", "patch_embedder.position_embedding_table", {side * side, tower.hidden});
  tower.copy_weight_and_bias("v.pre_ln", "ln_pre", {tower.hidden});
  for (const ModuleBuilder& block : tower.blocks("layers")) {
    add_block(tower, block, {.qkv = Qkv::separate, .interleave_rope = true});
  }
  tower.copy_weight_and_bias("v.post_ln", "ln_post", {tower.hidden});
  tower.sibling("vision_adapter").copy_weight("mm.0", "fc1", {width, tower.hidden * merge * merge});
  tower.sibling("vision_adapter").copy_weight("mm.1", "fc2", {width, width});
  tower.sibling("vision_projection").copy("mm.2.weight", "weight", {tower.text_hidden, width});
}

}  // namespace togguf::families
