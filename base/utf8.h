#pragma once

#include <string_view>

namespace togguf {

// GGUF's strings must be; some readers give up on the whole file otherwise.
bool is_utf8(std::string_view text);

}  // namespace togguf
