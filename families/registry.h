#pragma once

#include <string_view>
#include <vector>

#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::families {

// States a model's metadata and tensors, and takes or drops each tensor of the language model.
using Convert = void(const Checkpoint& source, Model& model);

struct Family {
  std::string_view name;
  std::vector<std::string_view> architectures;  // config.json's
  std::vector<std::string_view> model_types;    // for a config that names no architecture
  std::string_view gguf_architecture;
  Convert* convert;
};

// Each folder's table.
std::vector<Family> dense_families();
std::vector<Family> moe_families();
std::vector<Family> vision_families();
std::vector<Family> embedding_families();

struct FamilyGroup {
  std::string_view kind;
  std::vector<Family> families;
};

const std::vector<FamilyGroup>& family_groups();

// Refuses a config of no known family.
const Family& find_family(const Json& config);

}  // namespace togguf::families
