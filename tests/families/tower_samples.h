#pragma once

#include <string>
#include <vector>

#include "tests/families/tiny_model.h"

namespace togguf::test {

// A tiny language model with a tower of one block, 8 wide, over patches of 2 by 2 pixels.
struct TowerSample {
  std::string name;
  TinyModel model;             // the targets of the tower's tensors begin with "v." or "mm."
  std::string vision;          // the members of vision_config
  std::string projector_keys;  // words such as "clip.use_gelu=1"; a leading dot stands for "clip.vision."
  std::string language_keys;
};

const std::vector<TowerSample>& tower_samples();
TowerSample tower_sample(std::string_view name);

}  // namespace togguf::test
