#pragma once

#include "tools/ollama/modelfile.h"
#include "tools/ollama/release.h"

namespace togguf::tools {

// Warns of each renderer, parser, parameter or directive that the release does not have. All are stored nonetheless,
// since the store outlives the release.
void check_modelfile_words(const Modelfile& modelfile, OllamaRelease release, Notices& notices);

}  // namespace togguf::tools
