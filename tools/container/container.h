#pragma once

#include "base/error.h"
#include "togguf/container.h"

namespace togguf::tools {

ContainerReport pack(const PackOptions& options, const Observer& observer = {});

// Writes nothing outside the folder. What is there already stays: it must be just what the container holds, as after
// a run that was killed.
ContainerReport unpack(const UnpackOptions& options);

}  // namespace togguf::tools
