#pragma once

#include "families/tokenizer/vocabulary.h"

namespace togguf::families {

// Reads lines of "BASE64 RANK" as byte-level tokens and merges. Any bytes give a vocabulary or an InputError.
Vocabulary parse_tiktoken(std::string_view text, const Path& origin);

// GPT-2's spelling of bytes, in which each is one visible character.
std::string byte_level_text(std::string_view bytes);

}  // namespace togguf::families
