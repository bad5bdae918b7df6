#pragma once

#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

// Reads a tokenizer.model. Any bytes give a vocabulary or an InputError.
Vocabulary parse_sentencepiece(std::string_view bytes, const Path& origin);

// Turns a tokenizer.json's merges back into the scores that they were made from.
void score_by_merges(Vocabulary& vocabulary);

// Refuses a compiled normalizer whose trie does not fit in it, on which llama.cpp would abort.
void check_character_map(const Vocabulary& vocabulary);

}  // namespace togguf::families
