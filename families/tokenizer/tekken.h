#pragma once

#include "base/json.h"
#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

struct Tekken {
  Json rules;             // what the tokenizer.json that stands for it has beside a vocabulary
  Vocabulary vocabulary;  // the ids of the special tokens, which come first, are left free
};

// Mistral's tekken.json: tiktoken's ranks, with their splitting rule and special tokens.
Tekken read_tekken(const Json& file);

}  // namespace togguf::families
