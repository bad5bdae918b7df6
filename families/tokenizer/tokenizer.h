#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/json.h"
#include "base/metadata.h"

namespace togguf::families {

struct TokenizerRequest {
  Path folder;
  Json config;                               // the whole config.json
  std::optional<uint32_t> vocabulary_size;   // the embedding's rows, to which the tokens are padded
  std::optional<std::string> pre_tokenizer;  // --pre-tokenizer
};

// Writes every tokenizer.* key. What depends on the family follows from general.architecture, which must be set, and
// from the config. A key that the family has already set stays as it is.
void add_tokenizer(const TokenizerRequest& request, Metadata& metadata, Notices& notices);

}  // namespace togguf::families
