#include <algorithm>
#include <charconv>
#include <string>
#include <vector>

#include "families/blocks/siglip_grid.h"
#include "families/models/granite/granite4_vision.h"

namespace togguf::families {
namespace {

// A square of patches, and the smaller square of queries that it becomes.
struct GraniteWindow {
  uint64_t side = 0;
  uint64_t query_side = 0;
};

// The spatial projectors take one of each 2 by 2 patches, so the rate is a half, written as "4/8" is.
GraniteWindow granite_window(const Config& outer, uint64_t patches) {
  const auto rate = outer.get<std::string_view>("downsample_rate");
  uint32_t query_side = 0;
  std::from_chars(rate.data(), rate.data() + rate.size(), query_side);
  const uint64_t side = uint64_t{2} * query_side;
  if (side == 0 || patches % side != 0 || rate != fmt::format("{}/{}", query_side, side)) {
    throw outer.unsupported("downsample_rate", fmt::format("halves windows whose side divides {} patches", patches));
  }
  return {.side = side, .query_side = query_side};
}

// As widths and heights. The config has the height first.
std::vector<int32_t> granite_grids(const Config& outer, uint32_t tile) {
  std::vector<int32_t> sizes;
  for (const Json& grid : outer.at("image_grid_pinpoints").elements()) {
    const std::vector<Json> edges = grid.elements();
    if (edges.size() != 2 || as_count(edges[0]) % tile != 0 || as_count(edges[1]) % tile != 0) {
      throw grid.error(fmt::format("should hold two multiples of the tower's image_size, {}", tile));
    }
    sizes.insert(sizes.end(), {edges[1].as<int32_t>(), edges[0].as<int32_t>()});
  }
  if (sizes.empty()) throw outer.at("image_grid_pinpoints").error("is empty");
  return sizes;
}

// One layer of BLIP-2's Q-Former, in which a window's queries attend to each other and then to its patches.
void add_granite_qformer(const TowerBuilder& tower, const ModuleBuilder& projector, GraniteWindow window,
                         uint64_t width) {
  const uint64_t hidden = tower.hidden;
  projector.add("query", projector.take("query", {1, window.query_side * window.query_side, hidden}), TensorType::F32);
  projector.add("img_pos", projector.take("image_positions", {1, window.side * window.side, hidden}), TensorType::F32);
  projector.copy_weight_and_bias("norm", "norm", {hidden});
  projector.copy_weight_and_bias("post_norm", "qformer.layernorm", {hidden});
  projector.copy_weight_and_bias("linear", "out_linear", {tower.text_hidden, hidden});

  const ModuleBuilder layer = projector.part("qformer.encoder.layer.0");
  const auto add_attention = [hidden](const std::string& name, const ModuleBuilder& attention) {
    attention.copy_weight_and_bias(name + "_q", "attention.query", {hidden, hidden});
    attention.copy_weight_and_bias(name + "_k", "attention.key", {hidden, hidden});
    attention.copy_weight_and_bias(name + "_v", "attention.value", {hidden, hidden});
    attention.copy_weight_and_bias(name + "_out", "output.dense", {hidden, hidden});
    attention.copy_weight_and_bias(name + "_norm", "output.LayerNorm", {hidden});
  };
  add_attention("self_attn", layer.part("attention"));
  add_attention("cross_attn", layer.part("crossattention"));
  layer.copy_weight_and_bias("ffn_up", "intermediate_query.dense", {width, hidden});
  layer.copy_weight_and_bias("ffn_down", "output_query.dense", {hidden, width});
  layer.copy_weight_and_bias("ffn_norm", "output_query.LayerNorm", {hidden});
}

}  // namespace

// SigLIP over each tile, and a Q-Former for each layer of the language model that the image enters.
void granite4_vision_tower(const TowerJob& job) {
  const TowerBuilder tower(job, "granite4_vision", "vision_tower", kSiglipDefaults);
  const Config outer(job.source.config(), R"({"vision_feature_select_strategy": "default"})");
  const Config qformer(outer.find("qformer_config").value_or(Json()), R"({"intermediate_size": 3072})");
  outer.require_text("vision_feature_select_strategy", {"full"});
  tower.config().require_text("model_type", {"siglip_vision_model"});
  // llama.cpp gives it to the projectors' first norms too, where transformers has this value built in.
  tower.config().require_number("layer_norm_eps", 1e-6);
  if (tower.hidden % 64 != 0)
    throw tower.config().unsupported("hidden_size", "needs whole heads of 64 in the projectors");
  qformer.require_number("num_hidden_layers", 1);
  qformer.require_number("layer_norm_eps", 1e-12);
  qformer.require_text("hidden_act", {"gelu"});
  const uint64_t side = tower.set_image_size(tower.config().at("image_size"));
  const GraniteWindow window = granite_window(outer, side);
  tower.set_count("projector.window_side", window.side);
  tower.set_count("projector.query_side", window.query_side);
  tower.set("image_grid_pinpoints", granite_grids(outer, tower.config().count("image_size")));

  add_siglip_grid(tower, side);
  const Checkpoint parts = job.source.under(job.source.has("image_newline") ? "" : "model");
  tower.add("v.image_newline", parts.take("image_newline", {tower.text_hidden}));
  std::vector<int32_t> blocks;
  std::vector<int32_t> offsets;
  for (const GraniteStream& stream : granite_streams(job.source)) {
    const ModuleBuilder projector(parts.under(stream.module), job.projector,
                                  fmt::format("v.proj_blk.{}.", blocks.size()));
    add_granite_qformer(tower, projector, window, qformer.count("intermediate_size"));
    blocks.push_back(blocks_before(tower, stream.source) - 1);
    offsets.push_back(stream.offset);
  }
  tower.set("feature_layer", blocks);
  tower.set("projector.spatial_offsets", offsets);
  // There are four, however few have a layer.
  for (const int spare : {0, 1, 2, 3}) {
    if (std::ranges::count(offsets, spare) == 0) parts.under(fmt::format("spatial_projectors.{}", spare)).drop_all();
  }
}

}  // namespace togguf::families
