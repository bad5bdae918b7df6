#pragma once

#include "base/json.h"
#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

struct TokenizerJson {
  Json rules;             // the file without model.vocab and model.merges
  Vocabulary vocabulary;  // those two
};

// Streams the two large lists, which as a JSON tree would take many times the file's size in memory.
TokenizerJson parse_tokenizer_json(std::string_view text, const Path& origin);

// The steps of a normalizer, pre-tokenizer or post-processor in order, with sequences opened.
std::vector<Json> steps_of(const Json& rules, std::string_view stage);

std::string_view type_of_step(const Json& step);

}  // namespace togguf::families
