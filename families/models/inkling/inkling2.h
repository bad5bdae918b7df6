#pragma once

#include <string_view>

#include "families/architecture.h"
#include "families/blocks/decoder.h"

namespace togguf::families {

// Writes all that Inkling 2 has, to which its looped kind adds.
DecoderBuilder inkling2_decoder(const Checkpoint& source, Model& model, std::string_view architecture,
                                std::string_view defaults);
Architecture inkling2_record(std::string_view name);

}  // namespace togguf::families
