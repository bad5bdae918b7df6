#pragma once

#include "families/tokenizer/tokenizer_files.h"
#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

// Writes which token has each role, which of them frame a text, and which end a reply.
void add_special_tokens(const TokenizerFiles& files, const Vocabulary& vocabulary, Metadata& keys, Notices& notices);

}  // namespace togguf::families
