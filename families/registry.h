#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "families/architecture.h"
#include "families/checkpoint.h"
#include "families/model.h"

namespace togguf::families {

// States a model's metadata and tensors, and takes or drops each tensor of the language model.
using Convert = void(const Checkpoint& source, Model& model);

// `vision` and `audio` are for the families that exist only with a tower.
enum class FamilyKind { dense, moe, vision, audio, embedding };
std::string_view kind_name(FamilyKind kind);

// The checkpoints that one function converts.
struct Family {
  std::string_view name;
  FamilyKind kind = FamilyKind::dense;
  NameList classes;        // config.json's "architectures"
  NameList model_types;    // for a config that names no class
  NameList architectures;  // GGUF's, among which `convert` picks; the usual one first
  Convert* convert = nullptr;
  // For a class that another family has too: the configs that are this one's.
  bool (*only_if)(const Json& config) = nullptr;
  std::optional<Towers> towers;  // in place of the architecture's
  NameList uncompared;           // the classes whose results were not compared with transformers'
  uint32_t oldest_build = 0;     // where its files need a newer llama.cpp than its architecture's others
};

// Makes families and architectures known. It is a constant beside their functions, in a file under families/models.
class Registration {
 public:
  template <typename... Entries>
  Registration(Entries... entries) {
    (enter(std::move(entries)), ...);
  }

 private:
  static void enter(Family family);
  static void enter(Architecture architecture);
};

// By kind, then by name.
const std::vector<Family>& all_families();

// Refuses a config of no known family.
const Family& find_family(const Json& config);

}  // namespace togguf::families
