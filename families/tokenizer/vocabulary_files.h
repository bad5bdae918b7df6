#pragma once

#include "families/tokenizer/tokenizer_files.h"
#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

Vocabulary read_sentencepiece(const Path& file);

// The vocabulary of a folder without a tokenizer.json, with its added tokens.
Vocabulary read_without_rules(const TokenizerFiles& files);

}  // namespace togguf::families
