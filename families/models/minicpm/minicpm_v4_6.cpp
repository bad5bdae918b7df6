#include "families/blocks/tower.h"
#include "families/registry.h"

namespace togguf::families {
namespace {

// llama.cpp looks positions up in a table with this many along a side.
constexpr uint64_t kMiniCpmPositionSide = 70;

void require_minicpm_two_by_two(const Config& config, std::string_view key) {
  if (config.get<std::vector<uint32_t>>(key, {2, 2}) != std::vector<uint32_t>{2, 2}) {
    throw config.unsupported(key, "merges 2 by 2 patches");
  }
}

// After one of the blocks, each 2 by 2 patches attend to each other and become one.
void add_minicpm_window_merger(const TowerBuilder& tower, const Config& outer) {
  require_minicpm_two_by_two(tower.config(), "window_kernel_size");
  const auto after = outer.get<uint32_t>("insert_layer_id");
  if (after >= tower.layers) throw outer.at("insert_layer_id").error("is past the tower's last block");
  tower.set("wa_layer_indexes", std::vector<int32_t>{static_cast<int32_t>(after)});

  const ModuleBuilder merger(tower.under("vit_merger"), tower.model(), "v.vit_merger.");
  const uint64_t hidden = tower.hidden;
  merger.copy_weight_and_bias("ln1", "layer_norm1", {hidden});
  for (const std::string_view part : {"q", "k", "v", "out"}) {
    merger.copy_weight_and_bias(fmt::format("attn_{}", part), fmt::format("self_attn.{}_proj", part), {hidden, hidden});
  }
  merger.copy_weight_and_bias("ds_ln", "pre_norm", {4 * hidden});
  merger.copy_weight_and_bias("ds_ffn_up", "linear_1", {4 * tower.feed_forward, 4 * hidden});
  merger.copy_weight_and_bias("ds_ffn_down", "linear_2", {hidden, 4 * tower.feed_forward});
}

}  // namespace

// SigLIP over slices of the image, which merges 2 by 2 patches once among its blocks and again after them.
void minicpm_v4_6_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "minicpmv4_6", "vision_tower", R"({
      "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
      "image_size": 224, "patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})");
  const Config outer(job.source.config(), R"({"insert_layer_id": 6})");
  const Config processor(tower.image_processor().json(), R"({"scale_resolution": 448})");
  outer.require_number("merger_times", 1);
  require_minicpm_two_by_two(outer, "merge_kernel_size");
  // The last merger has this epsilon built in, and llama.cpp has one for all norms.
  tower.config().require_number("layer_norm_eps", 1e-6);
  if (tower.config().count("image_size") / tower.patch != kMiniCpmPositionSide) {
    throw tower.config().unsupported("image_size", fmt::format("needs {} patches along a side", kMiniCpmPositionSide));
  }
  tower.set_image_size(processor.at("scale_resolution"));  // of a slice

  bool merges_twice = true;
  for (const Config* each : {&outer, &processor}) {
    each->require_text("downsample_mode", {"16x", "4x"});
    if (each->get<std::string_view>("downsample_mode", "16x") == "4x") merges_twice = false;
  }
  tower.set_count("projector.scale_factor", merges_twice ? 4 : 2);
  if (merges_twice) {
    add_minicpm_window_merger(tower, outer);
  } else {
    tower.under("vit_merger").drop_all();
  }

  const ModuleBuilder embeddings = add_siglip(tower);
  embeddings.copy_weight_and_bias("v.patch_embd", "patch_embedding", {tower.hidden, kColors, tower.patch, tower.patch});
  embeddings.copy_weight("v.position_embd", "position_embedding",
                         {kMiniCpmPositionSide * kMiniCpmPositionSide, tower.hidden});
  const ModuleBuilder merger = tower.sibling("merger").part("mlp.0");
  const uint64_t merged = 4 * tower.hidden;
  merger.copy_weight_and_bias("mm.input_norm", "pre_norm", {merged});
  merger.copy_weight_and_bias("mm.up", "linear_1", {merged, merged});
  merger.copy_weight_and_bias("mm.down", "linear_2", {tower.text_hidden, merged});
}

Convert qwen3_5;

const Registration kMiniCpmV46 = {
    Family{.name = "MiniCPM-V 4.6",
           .kind = FamilyKind::vision,
           .classes = {"MiniCPMV4_6ForConditionalGeneration"},
           .model_types = {"minicpmv4_6"},
           .architectures = {"qwen35"},
           .convert = qwen3_5,
           .towers = Towers{.vision = minicpm_v4_6_tower, .vision_modules = {"merger"}}},
};

}  // namespace togguf::families
