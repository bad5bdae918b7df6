#pragma once

#include "families/checkpoint.h"
#include "families/load.h"

namespace togguf::families {

// Runs after the language model's family, on the whole checkpoint. Converts the vision tower into `loaded.projector`
// if it is `wanted`, and otherwise drops it with a notice. An audio tower is always dropped, with a notice.
void convert_towers(const Checkpoint& source, bool wanted, LoadedSource& loaded);

}  // namespace togguf::families
