#include "base/error.h"

#include "base/text.h"

namespace togguf {

// A NUL in a name from a file would end what() before the cause.
std::string Error::message(fmt::string_view format, fmt::format_args args) {
  return replace_all(fmt::vformat(format, args), {"\0", 1}, "\\0");
}

}  // namespace togguf
