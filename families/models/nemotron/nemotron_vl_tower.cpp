#include <cmath>

#include "families/blocks/tower.h"
#include "tensor/plain_values.h"

namespace togguf::families {

namespace {

// Where cell `index` of `to` falls among `from` cells, when the two grids share their corners.
struct Between {
  Between(uint64_t index, uint64_t from, uint64_t to) {
    const double place = to > 1 ? static_cast<double>(index * (from - 1)) / static_cast<double>(to - 1) : 0;
    before = static_cast<uint64_t>(place);
    after = std::min(before + 1, from - 1);
    share = place - static_cast<double>(before);
  }

  uint64_t before;
  uint64_t after;
  double share;  // of the cell after
};

// RADIO stores positions for its largest image and resizes them bilinearly. llama.cpp wants them resized already.
View resized_positions(const View& grid, uint64_t side) {
  const uint64_t hidden = grid.size(2);
  const auto stored = static_cast<uint64_t>(std::sqrt(grid.size(1)));
  if (stored < side || grid.shape() != Shape{1, stored * stored, hidden}) {
    throw grid.mismatch(fmt::format("config.json implies a square of at least {} positions a side", side));
  }
  if (stored == side) return grid;
  std::vector<float> values;
  values.reserve(side * side * hidden);
  for (uint64_t y = 0; y < side; ++y) {
    const Between line(y, stored, side);
    const std::vector<double> above = read_plain_values(grid.slice(1, line.before * stored, stored));
    const std::vector<double> below = read_plain_values(grid.slice(1, line.after * stored, stored));
    for (uint64_t x = 0; x < side; ++x) {
      const Between cell(x, stored, side);
      for (uint64_t i = 0; i < hidden; ++i) {
        const auto along = [&](const std::vector<double>& cells) {
          return std::lerp(cells[cell.before * hidden + i], cells[cell.after * hidden + i], cell.share);
        };
        values.push_back(static_cast<float>(std::lerp(along(above), along(below), line.share)));
      }
    }
  }
  return View::constant(std::move(values)).reshape({1, side * side, hidden});
}

}  // namespace

// RADIO, whose config leaves its sizes to the name ViT-H, then a pixel shuffle, a norm and two layers.
void nemotron_vl_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "nemotron_v2_vl", "vision_model.radio_model.model", R"({
      "hidden_size": 1280, "num_hidden_layers": 32, "num_attention_heads": 16, "patch_size": 16,
      "hidden_act": "gelu", "layer_norm_eps": 1e-6})");
  const Config outer(job.source.config(), R"({
      "force_image_size": 512, "downsample_ratio": 0.5,
      "norm_mean": [0.48145466, 0.4578275, 0.40821073], "norm_std": [0.26862954, 0.26130258, 0.27577711]})");
  const uint64_t hidden = tower.hidden;
  const uint64_t side = tower.set_image_size(outer.at("force_image_size"));
  const uint64_t merge = merge_of_ratio(outer.at("downsample_ratio"), side);
  // The first version of the pixel shuffle left the image transposed.
  outer.require_text("ps_version", {"v2"});
  tower.set_count("projector.scale_factor", merge);
  tower.set_epsilon(tower.config().positive("layer_norm_eps"));
  tower.set_activation(tower.config().at("hidden_act"));
  const Config processor = tower.image_processor();
  tower.set_normalization(processor.find({"norm_mean", "image_mean"}).value_or(outer.at("norm_mean")),
                          processor.find({"norm_std", "image_std"}).value_or(outer.at("norm_std")));

  const Checkpoint patches = tower.under("patch_generator");
  const View registers = patches.take("cls_token.token");
  const View positions = patches.take("pos_embed");
  tower.add("v.patch_embd.weight", patches.take("embedder.weight", {hidden, kColors * tower.patch * tower.patch})
                                       .reshape({hidden, kColors, tower.patch, tower.patch}));
  tower.add("v.class_embd", registers.expect({registers.size(0), hidden}));
  tower.add("v.position_embd.weight", resized_positions(positions.expect({1, positions.size(1), hidden}), side));
  for (const ModuleBuilder& block : tower.blocks("blocks")) add_block(tower, block, {});
  // The image processor normalizes in the conditioner's place, and llama.cpp reads neither video nor summaries.
  patches.under("video_embedder").drop_all();
  job.source.under("vision_model.radio_model.input_conditioner").drop_all();
  job.source.drop("vision_model.radio_model.summary_idxs");

  const ModuleBuilder projector = tower.sibling("mlp1");
  const uint64_t merged = hidden * merge * merge;
  const uint64_t width = outer.count("projector_hidden_size");
  projector.copy_weight("mm.model.mlp.0", "0", {merged});
  projector.copy_weight("mm.model.mlp.1", "1", {width, merged});
  projector.copy_weight("mm.model.mlp.3", "3", {tower.text_hidden, width});
}

}  // namespace togguf::families
