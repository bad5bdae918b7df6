#include "tools/inspect/family_list.h"

#include "families/oldest_build.h"

namespace togguf::tools {

std::vector<ModelFamily> family_list() {
  std::vector<ModelFamily> list;
  for (const families::Family& family : families::all_families()) {
    list.push_back({.name = std::string(family.name),
                    .kind = std::string(kind_name(family.kind)),
                    .architectures = {family.classes.begin(), family.classes.end()},
                    .model_types = {family.model_types.begin(), family.model_types.end()},
                    .gguf_architecture = std::string(family.architectures.front()),
                    .gguf_architectures = {family.architectures.begin(), family.architectures.end()},
                    .oldest_llama_cpp = families::oldest_build(family),
                    .uncompared = {family.uncompared.begin(), family.uncompared.end()}});
  }
  return list;
}

}  // namespace togguf::tools
