#include "tools/release/held_out.h"

#include <algorithm>

namespace togguf::tools {

SplitText hold_out(std::string_view text, bool whole_lines) {
  constexpr size_t kRuns = 32;
  constexpr size_t kHeldOutEvery = 8;
  const size_t run_bytes = text.size() / kRuns + 1;
  SplitText parts;
  size_t start = 0;
  for (size_t run = 1; start < text.size(); ++run) {
    const size_t wanted = std::max(start, run * run_bytes);
    size_t cut = text.find('\n', wanted);
    if (!whole_lines && cut - wanted > run_bytes) cut = text.find_first_of(" \n", wanted);
    const size_t end = cut == std::string_view::npos ? text.size() : cut + 1;
    (run % kHeldOutEvery == kHeldOutEvery / 2 ? parts.held_out : parts.calibration) += text.substr(start, end - start);
    start = end;
  }
  return parts;
}

}  // namespace togguf::tools
