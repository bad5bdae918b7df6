#pragma once

#include <map>
#include <string>

#include "tests/support/scratch.h"

namespace togguf::test {

// Each file's bytes, by its name.
inline std::map<std::string, std::string> contents_of_folder(const Path& folder) {
  std::map<std::string, std::string> all;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) all[entry.path().filename()] = contents(entry);
  return all;
}

}  // namespace togguf::test
