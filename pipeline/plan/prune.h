#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "families/model.h"

namespace togguf::pipeline {

// Removes the layers, which are sorted and distinct, renumbers the rest, and corrects the keys that count layers or
// hold a value for each. An importance matrix needs the same list in ImatrixOptions::pruned_layers.
void prune_layers(families::Model& model, std::span<const uint32_t> layers, Notices& notices);

}  // namespace togguf::pipeline
