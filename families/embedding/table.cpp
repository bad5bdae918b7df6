#include "families/registry.h"

namespace togguf::families {

std::vector<Family> embedding_families() { return {}; }

}  // namespace togguf::families
