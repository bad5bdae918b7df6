#include "families/blocks/siglip_grid.h"
#include "families/registry.h"

namespace togguf::families {

Convert llama;

void idefics3(const Checkpoint& source, Model& model) {
  Config(source.config().at("text_config")).require_text("model_type", {"llama"});
  llama(source, model);
}

// SigLIP over each tile, then a pixel shuffle and one projection.
void idefics3_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "idefics3", "vision_model", R"({
      "hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 16,
      "image_size": 224, "patch_size": 32, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})");
  const Config outer(job.source.config(), R"({"scale_factor": 2})");
  const Config processor(tower.image_processor().json(), R"({"size": {"longest_edge": 1456}})");
  tower.require_widening_feed_forward();
  require_tile_size(tower, processor, "max_image_size", {"longest_edge"});
  const uint64_t side = tower.set_image_size(tower.config().at("image_size"));
  const uint64_t shuffled = set_pixel_shuffle(tower, outer.at("scale_factor"), side);
  // An image is scaled to this length before it is cut.
  if (processor.get("do_image_splitting", true)) {
    tower.set_count("preproc_image_size", as_count(processor.at("size").at("longest_edge")));
  } else {
    tower.set_count("preproc_image_size", tower.config().count("image_size"));
    tower.notice("runtime-differs",
                 "do_image_splitting is false, but llama.cpp shows each image twice, as one tile and as its overview");
  }

  add_siglip_grid(tower, side);
  tower.sibling("connector").copy_weight("mm.model.fc", "modality_projection.proj", {tower.text_hidden, shuffled});
}

const Registration kIdefics3 = {
    Family{.name = "Idefics 3, SmolVLM",
           .kind = FamilyKind::vision,
           .classes = {"Idefics3ForConditionalGeneration", "SmolVLMForConditionalGeneration"},
           .model_types = {"idefics3", "smolvlm"},
           .architectures = {"llama"},
           .convert = idefics3,
           .towers = Towers{.vision = idefics3_tower, .vision_modules = {"connector"}}},
};

}  // namespace togguf::families
