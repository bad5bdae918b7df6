#include "families/registry.h"

#include <algorithm>

namespace togguf::families {
namespace {

const Family* family_listing(std::vector<std::string_view> Family::* list, std::string_view name) {
  for (const FamilyGroup& group : family_groups()) {
    for (const Family& family : group.families) {
      if (std::ranges::count(family.*list, name) > 0) return &family;
    }
  }
  return nullptr;
}

}  // namespace

const std::vector<FamilyGroup>& family_groups() {
  static const std::vector<FamilyGroup> groups = {{"dense", dense_families()},
                                                  {"moe", moe_families()},
                                                  {"vision", vision_families()},
                                                  {"embedding", embedding_families()}};
  return groups;
}

const Family& find_family(const Json& config) {
  constexpr std::string_view kAdvice = "`togguf families` lists what is supported";
  const auto architectures = config.get<std::vector<std::string>>("architectures", {});
  const auto model_type = config.get<std::string_view>("model_type", "");
  for (std::string_view architecture : architectures) {
    // PyTorch's sharded training renames the class that it wraps.
    if (architecture.starts_with("FSDP")) architecture.remove_prefix(4);
    if (const Family* family = family_listing(&Family::architectures, architecture)) return *family;
  }
  if (model_type == "mllama" || model_type == "laguna") {
    throw InputError(config.file(), "the model_type \"{}\" is not supported, because llama.cpp cannot load it; {}",
                     model_type, kAdvice);
  }
  // A class of another name may compute anything, whatever its model type.
  if (!architectures.empty()) {
    throw InputError(config.file(), "the architecture {} (model_type \"{}\") is not supported; {}", architectures[0],
                     model_type, kAdvice);
  }
  if (const Family* family = family_listing(&Family::model_types, model_type)) return *family;
  throw InputError(config.file(), "has no architectures, and the model_type \"{}\" is not supported; {}", model_type,
                   kAdvice);
}

}  // namespace togguf::families
