#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/families/tiny_model.h"

namespace togguf::test {

// A sample of a family, and keys that its file must have.
struct FamilySample {
  std::string name;
  TinyModel model;
  KeyList keys;
};

// A tiny language model with a tower of one block, 8 wide, over patches of 2 by 2 pixels.
struct TowerSample {
  std::string name;
  TinyModel model;     // the targets of the tower's tensors begin with "v." or "mm."
  std::string vision;  // the members of vision_config
  KeyList projector_keys;
  KeyList language_keys;
};

using FamilySamples = std::vector<FamilySample>;
using TowerSamples = std::vector<TowerSample>;

// A constant in each lineage's file. The functions run at first use, and a tower may build on any family's sample.
class SampleRegistration {
 public:
  explicit SampleRegistration(void (*add_families)(FamilySamples&), void (*add_towers)(TowerSamples&) = nullptr);
};

const FamilySamples& family_samples();
const TowerSamples& tower_samples();
TinyModel sample(std::string_view name);
TowerSample tower_sample(std::string_view name);

}  // namespace togguf::test
