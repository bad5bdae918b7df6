#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/checkpoint/stored_tensor.h"

// Trainers wrap a model, or each of its layers, in modules of their own, and a state dict has their names in it.
namespace togguf::families {

// Without the parts that compilers, checkpointing and parallelism put anywhere in a name. PEFT's stay.
std::string unwrapped_name(std::string_view name);

// Gives a whole model's tensors the names that transformers would have saved, and removes those that belong to the
// trainer. The notices say what was undone and dropped. `tensors` are sorted by name, before and after.
void undo_wrappers(std::vector<io::StoredTensor>& tensors, Notices& notices);

}  // namespace togguf::families
