#include "families/blocks/siglip_grid.h"

namespace togguf::families {

void add_siglip_grid(const TowerBuilder& tower, uint64_t side) {
  const ModuleBuilder embeddings = add_siglip(tower);
  tower.add("v.patch_embd.weight",
            embeddings.take("patch_embedding.weight", {tower.hidden, kColors, tower.patch, tower.patch}),
            TensorType::F32);
  embeddings.copy("v.patch_embd.bias", "patch_embedding.bias", {tower.hidden});
  embeddings.copy_weight("v.position_embd", "position_embedding", {side * side, tower.hidden});
}

uint64_t set_pixel_shuffle(const TowerBuilder& tower, const Json& factor, uint64_t side) {
  const uint64_t merge = as_count(factor);
  if (side % merge != 0) throw factor.error(fmt::format("does not divide the {} patches along an image's side", side));
  tower.set_count("projector.scale_factor", merge);
  return tower.hidden * merge * merge;
}

void require_tile_size(const TowerBuilder& tower, const Config& processor, std::string_view key,
                       std::initializer_list<std::string_view> edges) {
  const uint32_t pixels = tower.config().count("image_size");
  const Config size(processor.find(key).value_or(Json()));
  for (const std::string_view edge : edges) {
    if (size.get(edge, pixels) != pixels) {
      throw processor.unsupported(key, fmt::format("cuts tiles of the tower's image_size, {}", pixels));
    }
  }
}

int32_t blocks_before(const TowerBuilder& tower, const Json& index) {
  const int64_t stated = index.as<int32_t>();
  const int64_t blocks = stated < 0 ? stated + tower.layers + 1 : stated;
  if (blocks < 1 || blocks > tower.layers) {
    throw index.error(fmt::format("is {}, but should name the output of one of {} blocks", stated, tower.layers));
  }
  return static_cast<int32_t>(blocks);
}

}  // namespace togguf::families
