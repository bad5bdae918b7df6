#pragma once

#include "base/json.h"

namespace togguf::io {

// The language model's part of a config.json, which is all of it unless the model is multimodal.
Json text_config_of(const Json& config);

}  // namespace togguf::io
