#include "families/blocks/pixel_limits.h"

namespace togguf::families {

void set_pixel_limits(const TowerBuilder& tower) {
  const Config processor = tower.image_processor();
  const auto pixels = [&](std::string_view key, std::string_view edge) {
    return as_count(processor.has(key) ? processor.at(key) : processor.at("size").at(edge));
  };
  tower.set("image_min_pixels", pixels("min_pixels", "shortest_edge"));
  tower.set("image_max_pixels", pixels("max_pixels", "longest_edge"));
}

}  // namespace togguf::families
