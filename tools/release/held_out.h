#pragma once

#include <string>
#include <string_view>

namespace togguf::tools {

struct SplitText {
  std::string calibration;
  std::string held_out;
};

// Holds out about an eighth, in a few long runs of whole lines, so that a passage seldom lies on both sides. Unless
// `whole_lines`, a very long line may be cut at a space.
SplitText hold_out(std::string_view text, bool whole_lines);

}  // namespace togguf::tools
