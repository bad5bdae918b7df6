#include "families/blocks/siglip_grid.h"

namespace togguf::families {

// SigLIP, then average pooling, a norm and one projection.
void gemma3_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "gemma3", "vision_tower", kSiglipDefaults);
  tower.require_widening_feed_forward();
  const uint64_t side = tower.set_image_size(tower.config().at("image_size"));
  const Json tokens = Config(job.source.config(), R"({"mm_tokens_per_image": 256})").at("mm_tokens_per_image");
  if (side % grid_side(tokens) != 0) throw tokens.error("does not divide the image's patches evenly");
  tower.set_count("projector.scale_factor", side / grid_side(tokens));

  add_siglip_grid(tower, side);
  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  tower.add("mm.soft_emb_norm.weight", projector.take("mm_soft_emb_norm.weight", {tower.hidden}).plus(1));
  // llama.cpp transposes this one as it runs, which not every backend can do in BF16 and none in blocks.
  tower.add("mm.input_projection.weight",
            projector.take("mm_input_projection_weight", {tower.hidden, tower.text_hidden}), TensorType::F16);
}

}  // namespace togguf::families
