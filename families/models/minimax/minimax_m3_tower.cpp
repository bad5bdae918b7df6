#include "families/blocks/tower.h"

namespace togguf::families {
namespace {

// RoPE has a third of a head for each of time, height and width. transformers pairs the halves of all three,
// [t h w t' h' w' rest], and llama.cpp those of each: [t t' h h' w w' rest].
View pair_within_axes(const View& projection, uint64_t heads) {
  const uint64_t head = projection.size(0) / heads;
  const uint64_t pairs = head / 6;
  std::vector<View> parts;
  for (uint64_t first = 0; first < projection.size(0); first += head) {
    const View turning = projection.slice(0, first, 6 * pairs);
    parts.push_back(
        turning.reshape({2, 3, element_count(turning.shape()) / 6}).transpose(0, 1).reshape(turning.shape()));
    parts.push_back(projection.slice(0, first + 6 * pairs, head - 6 * pairs));
  }
  return View::concat(parts);
}

}  // namespace

// CLIP's blocks with RoPE, then two layers over each patch and two over each 2 by 2 patches.
void minimax_m3_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "minimax_m3", "vision_tower", R"({
      "hidden_size": 1280, "intermediate_size": 5120, "num_hidden_layers": 32, "num_attention_heads": 16,
      "image_size": 2016, "patch_size": 14, "layer_norm_eps": 1e-5})");
  const Config& config = tower.config();
  const Config merging(config.find("img_token_compression_config").value_or(Json()));
  merging.require_number("spatial_merge_size", 2);
  merging.require_text("image_token_compression_method", {"patch_merge"});
  config.require_text("hidden_act", {"gelu"});
  config.require_text("rope_mode", {"3d"});
  tower.require_rope_base(10000);
  if (tower.hidden / tower.heads < 6) throw config.json().error("has heads too narrow for RoPE's three axes");
  tower.set_image_size(config.at("image_size"));
  tower.set_epsilon(config.positive("layer_norm_eps"));
  tower.set_normalization();

  // transformers has names of its own, which it saves only if asked to.
  const bool published = !tower.under("vision_model").empty();
  add_two_frame_patches(tower, published ? "vision_model.embeddings.patch_embedding" : "embeddings.proj");
  tower.copy_weight_and_bias("v.pre_ln", published ? "vision_model.pre_layrnorm" : "pre_layrnorm", {tower.hidden});
  for (const ModuleBuilder& block : tower.blocks(published ? "vision_model.encoder.layers" : "layers")) {
    add_block(tower, block,
              {.attention_norm = "layer_norm1",
               .feed_forward_norm = "layer_norm2",
               .attention = "self_attn",
               .qkv = Qkv::separate,
               .output = "out_proj",
               .rope_order = pair_within_axes});
  }

  const uint64_t width =
      Config(job.source.config(), R"({"projector_hidden_size": 6144})").count("projector_hidden_size");
  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  const ModuleBuilder merger = published ? tower.sibling("patch_merge_mlp") : projector;
  projector.copy_weight_and_bias("mm.1", "linear_1", {width, tower.hidden});
  projector.copy_weight_and_bias("mm.2", "linear_2", {tower.text_hidden, width});
  merger.copy_weight_and_bias("mm.merger.fc1", published ? "linear_1" : "merge_linear_1",
                              {width, 4 * tower.text_hidden});
  merger.copy_weight_and_bias("mm.merger.fc2", published ? "linear_2" : "merge_linear_2", {tower.text_hidden, width});
}

}  // namespace togguf::families
