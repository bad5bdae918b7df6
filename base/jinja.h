#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace togguf {

// What shows that a Jinja template is not whole: a tag, a string or a block that never ends. Expressions are not
// parsed.
std::optional<std::string> jinja_fault(std::string_view text);

}  // namespace togguf
