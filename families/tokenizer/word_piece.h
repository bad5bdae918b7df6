#pragma once

#include "families/tokenizer/tokenizer_files.h"

namespace togguf::families {

// Refuses other rules than BERT's, and writes those of case and accents where they are not llama.cpp's default.
void add_word_piece_rules(const TokenizerFiles& files, const Path& file, Metadata& keys);

// Whether a file has such keys, which older runtimes ignore.
bool has_word_piece_rules(const Metadata& metadata);

}  // namespace togguf::families
