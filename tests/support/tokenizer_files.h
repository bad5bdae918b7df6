#pragma once

#include <cstdint>

#include "base/error.h"

namespace togguf::test {

// Writes a byte-level tokenizer.json and tokenizer_config.json of `token_count` tokens, at least 2, into `folder`.
// The bytes come first, as many as fit, then pairs of them; the last token is <|endoftext|>.
void write_tokenizer(const Path& folder, uint32_t token_count);

}  // namespace togguf::test
