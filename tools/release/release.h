#pragma once

#include "togguf/release.h"

namespace togguf::tools {

ReleaseReport run_release(const ReleaseOptions& options, const Observer& observer);

}  // namespace togguf::tools
