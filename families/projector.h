#pragma once

#include "families/checkpoint.h"
#include "families/load.h"

namespace togguf::families {

// Runs after the language model's family, on the whole checkpoint. Converts the vision and audio towers into
// `loaded.projector` if that is `wanted`. Any that it does not convert is dropped, with a notice.
void convert_towers(const Checkpoint& source, bool wanted, LoadedSource& loaded);

}  // namespace togguf::families
