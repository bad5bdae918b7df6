#pragma once

#include <string>
#include <string_view>

#include "togguf/error.h"

namespace togguf::cli {

// The text of an error or a notice, followed by the flag that helps with its code, if there is one.
std::string with_hint(std::string_view code, std::string_view text);

void add_hints(Notices& notices);

}  // namespace togguf::cli
