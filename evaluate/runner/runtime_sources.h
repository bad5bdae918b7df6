#pragma once

#include <string_view>
#include <vector>

namespace togguf::evaluate {

struct CarriedFile {
  std::string_view name;
  std::string_view text;
};

// The files of runtime/, which cmake/Runtime.cmake copies into the library.
std::vector<CarriedFile> runtime_sources();

}  // namespace togguf::evaluate
