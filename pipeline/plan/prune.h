#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "families/model.h"

namespace togguf::pipeline {

// "3,1,3" gives 1 and 3. Throws a UsageError.
std::vector<uint32_t> parse_layer_list(std::string_view text);

// Removes the layers, as parse_layer_list() gives them, renumbers the rest, and corrects the keys that count layers or
// hold a value for each. An importance matrix needs the same list in ImatrixOptions::pruned_layers.
void prune_layers(families::Model& model, std::span<const uint32_t> layers, Notices& notices);

}  // namespace togguf::pipeline
