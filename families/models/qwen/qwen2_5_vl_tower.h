#pragma once

#include "families/blocks/tower.h"

namespace togguf::families {

// The keys, patches and merger of Qwen2.5-VL's tower: all but its blocks.
void add_qwen2_5_vl_tower_ends(const TowerBuilder& tower);

}  // namespace togguf::families
