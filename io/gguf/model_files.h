#pragma once

#include <vector>

#include "base/error.h"

namespace togguf::io {

enum class Projectors { included, left_out };

// The GGUFs in a folder and in those directly below it, by name, but no importance matrix. Of splits, the lowest that
// is there. A file that cannot be read counts, so that whoever opens it says why. Refuses a folder without any.
std::vector<Path> models_in_folder(const Path& folder, Projectors projectors);

}  // namespace togguf::io
