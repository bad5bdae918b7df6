#pragma once

#include <string>
#include <vector>

#include "families/checkpoint.h"

namespace togguf::families {

// What one of Granite 4 Vision's projectors makes of an image, which is added to the input of one layer.
struct GraniteStream {
  std::string module;
  Json source;         // an index of the tower's hidden states
  int32_t offset = 0;  // which of each 2 by 2 patches it samples, or -1 for their mean
  uint32_t layer = 0;
};

// In the order of their layers. The first is at layer 0, where it stands in for the token's embedding.
std::vector<GraniteStream> granite_streams(const Checkpoint& source);

}  // namespace togguf::families
