#pragma once

#include <span>

#include "base/metadata.h"
#include "verify/report.h"
#include "verify/runtime/server.h"

namespace togguf::verify {

// Loads the model whose first file is `file` in each runtime. The first decides the graph, dispatch and serving layers,
// unless one before them has failed. With `cross_load`, all of them together decide that layer.
void check_in_runtimes(const Path& file, const Metadata& metadata, std::span<const Runtime> runtimes, bool cross_load,
                       FileReport& report);

}  // namespace togguf::verify
