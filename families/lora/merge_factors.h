#pragma once

#include <string_view>

#include "families/lora/adapter.h"
#include "families/lora/base_places.h"

namespace togguf::families {

// Adds `scale` times each module's update to the base's tensors. `architecture` is the base's, as GGUF names it.
void merge_factors(const Adapter& adapter, double scale, std::string_view architecture, BasePlaces& places,
                   Notices& notices);

}  // namespace togguf::families
