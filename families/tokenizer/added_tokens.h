#pragma once

#include <map>

#include "families/tokenizer/tokenizer_files.h"
#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

struct AddedToken {
  std::string text;
  std::optional<bool> special;  // added_tokens.json does not say
};
using AddedTokens = std::map<uint64_t, AddedToken>;

// Those of added_tokens.json, tokenizer_config.json and tokenizer.json, at the ids that they have beside `vocabulary`.
AddedTokens read_added_tokens(const TokenizerFiles& files, const Vocabulary& vocabulary);

// Lays them over the vocabulary, and marks the tokens that have a role as special.
void add_added_tokens(const TokenizerFiles& files, const AddedTokens& tokens, Vocabulary& vocabulary);

}  // namespace togguf::families
