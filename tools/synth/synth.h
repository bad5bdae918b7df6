#pragma once

#include "base/error.h"
#include "togguf/synth.h"

namespace togguf::tools {

std::vector<SynthShape> synth_shapes();

SynthReport synthesize(const Path& folder, const SynthOptions& options = {}, const Observer& observer = {});

}  // namespace togguf::tools
