#pragma once

#include "togguf/families.h"

namespace togguf::tools {

std::vector<ModelFamily> family_list();

}  // namespace togguf::tools
