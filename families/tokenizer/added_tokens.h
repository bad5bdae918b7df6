#pragma once

#include "families/tokenizer/tokenizer_files.h"
#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

// Lays the added tokens of added_tokens.json, tokenizer.json and tokenizer_config.json over the vocabulary.
void add_added_tokens(const TokenizerFiles& files, Vocabulary& vocabulary);

}  // namespace togguf::families
