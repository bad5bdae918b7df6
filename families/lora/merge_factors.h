#pragma once

#include <string_view>

#include "families/lora/adapter.h"
#include "families/lora/base_places.h"

namespace togguf::families {

// Adds `scale` times each module's update to the base's tensors. `model_type` is that of the base's config.
void merge_factors(const Adapter& adapter, double scale, std::string_view model_type, BasePlaces& places);

}  // namespace togguf::families
