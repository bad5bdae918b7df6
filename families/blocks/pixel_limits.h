#pragma once

#include "families/blocks/tower.h"

namespace togguf::families {

// Writes the least and the most pixels that Qwen2-VL's image processor leaves an image.
void set_pixel_limits(const TowerBuilder& tower);

}  // namespace togguf::families
