#pragma once

#include <map>
#include <string>

#include "families/model.h"

namespace togguf::families {

// A change to one matrix of a checkpoint: outputs * transpose(inputs), or its transpose where the matrix is stored
// with its inputs first.
struct LoraUpdate {
  View outputs;  // [outputs, rank]
  View inputs;   // [inputs, rank]
  uint64_t stored_row_length;
  bool carried = false;
};

// By the name of the matrix, whose source tensor must be row-major.
using LoraUpdates = std::map<std::string, LoraUpdate, std::less<>>;

// Gives `tensor`'s share of the updates as one update in its own coordinates, with a leading axis for a stack of
// experts, or nothing if none reaches it. Marks the updates that do. Refuses a layout that mixes inputs and outputs.
std::optional<LoraUpdate> carry_updates(const ModelTensor& tensor, LoraUpdates& updates, bool inputs_first);

}  // namespace togguf::families
