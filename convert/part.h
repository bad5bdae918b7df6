#pragma once

#include "togguf/convert.h"

namespace togguf::convert {

Part parse_part(std::string_view text);

// Refuses a part that does not exist.
void check_part(Part part);

}  // namespace togguf::convert
