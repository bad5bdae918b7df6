#pragma once

#include "families/tokenizer/tokenizer_files.h"

namespace togguf::families {

// llama.cpp's name for the way that a byte-level tokenizer splits text before merging. It follows from the rules in
// tokenizer.json, or without that file from the tokenizer's class; the family chooses among names of the same rules.
std::string choose_pre_tokenizer(const TokenizerFiles& files, const Path& vocabulary_file);

}  // namespace togguf::families
