#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"

namespace togguf::families {

// A number for each token of a byte-level tokenizer.json, which is the same for tokens that differ only in case,
// accents, compatibility forms and white space. The numbers rise in the order of their first tokens.
std::vector<uint32_t> read_token_classes(const Path& file);

}  // namespace togguf::families
