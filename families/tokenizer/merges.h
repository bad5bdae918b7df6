#pragma once

#include "families/tokenizer/vocabulary.h"

// llama.cpp loads byte-level merges that do not fit their vocabulary, and then gives other ids. `file` holds the
// merges.
namespace togguf::families {

void require_merges_make_tokens(const Vocabulary& vocabulary, const Path& file);

// Lost merges leave their tokens behind: unions of two others that nothing makes. Markers are seldom such unions.
void require_no_lost_merges(const Vocabulary& vocabulary, const Path& file);

}  // namespace togguf::families
