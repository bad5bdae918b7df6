#include "families/blocks/siglip_grid.h"
#include "families/registry.h"

namespace togguf::families {

Convert command_r7b, cohere2_moe;

// logit_scale holds as it does for the language model alone, although transformers' class for the whole omits it.
void cohere2_vision(const Checkpoint& source, Model& model) {
  const Config text(source.config().at("text_config"));
  text.require_text("model_type", {"cohere2", "cohere2_moe"});
  const bool sparse = text.get<std::string_view>("model_type", "") == "cohere2_moe";
  (sparse ? cohere2_moe : command_r7b)(source, model);
}

// SigLIP over each tile, then a pixel shuffle and a gated network.
void cohere2_vision_tower(const TowerJob& job) {
  constexpr uint32_t kMostTiles = 256;
  const TowerBuilder tower(job, "cohere2v", "vision_tower", kSiglipDefaults);
  const Config outer(job.source.config(), R"({"downsample_factor": 2, "alignment_intermediate_size": 36864})");
  const Config processor(tower.image_processor().json(), R"({"max_patches": 12, "crop_to_patches": true})");
  tower.config().require_text("model_type", {"siglip_vision_model"});
  require_tile_size(tower, processor, "size", {"height", "width"});
  processor.require_number("min_patches", 1);
  tower.set_count("preproc_max_tiles",
                  processor.flag("crop_to_patches") ? processor.count_up_to({"max_patches"}, kMostTiles) : 1);
  const uint64_t side = tower.set_image_size(tower.config().at("image_size"));
  const uint64_t shuffled = set_pixel_shuffle(tower, outer.at("downsample_factor"), side);

  add_siglip_grid(tower, side);
  const ModuleBuilder projector = tower.sibling("multi_modal_projector");
  const uint64_t width = outer.count("alignment_intermediate_size") / 2;
  projector.copy_weight_and_bias("mm.1", "linear_1", {2 * width, shuffled});
  projector.copy_weight_and_bias("mm.2", "linear_2", {tower.text_hidden, width});
}

const Registration kCohere2Vision = {
    Family{.name = "Command A Vision and A+",
           .kind = FamilyKind::vision,
           .classes = {"Cohere2VisionForConditionalGeneration"},
           .model_types = {"cohere2_vision"},
           .architectures = {"cohere2", "cohere2moe"},
           .convert = cohere2_vision,
           .towers = Towers{.vision = cohere2_vision_tower}},
};

}  // namespace togguf::families
