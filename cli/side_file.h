#pragma once

#include <string_view>

#include "base/error.h"

namespace togguf::cli {

// A small text that a command writes beside its real work, such as a report or a recipe.
class SideFile {
 public:
  // Refuses a place that cannot be written, a GGUF, and a file of the checkpoint `source`, unless that file starts
  // with `own_start` and so comes from an earlier run.
  SideFile(const Path& path, const Path& source, std::string_view own_start);

  void write(std::string_view text) const;

 private:
  Path path_;
};

}  // namespace togguf::cli
