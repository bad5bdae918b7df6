#include "families/registry.h"

namespace togguf::families {

std::vector<Family> vision_families() { return {}; }

}  // namespace togguf::families
