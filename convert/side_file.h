#pragma once

#include <string_view>

#include "io/store/output_guard.h"

namespace togguf::convert {

// A small text that a command writes beside its real work, such as a report or a recipe.
struct SideFile {
  Path path;
  std::string_view own_start;  // a file that starts so comes from an earlier run

  // Refuses what the guard does, and a GGUF.
  void require_safe(const io::OutputGuard& guard) const;
  void write(std::string_view text, const io::OutputGuard& guard) const;
};

}  // namespace togguf::convert
