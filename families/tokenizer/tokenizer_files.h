#pragma once

#include "families/architecture.h"
#include "families/config.h"
#include "families/tokenizer/tokenizer.h"
#include "io/checkpoint/text_config.h"

namespace togguf::families {

// The small files that describe a tokenizer, each an empty object where the checkpoint lacks it.
struct TokenizerFiles {
  TokenizerRequest request;
  TokenizerQuirks quirks;  // the architecture's
  Json settings;           // tokenizer_config.json
  Json special_map;        // special_tokens_map.json
  Json generation;         // generation_config.json
  Json rules;              // tokenizer.json without its vocabulary
  bool generates = true;   // false for an embedding model

  bool has_rules() const { return rules.size() > 0; }
  std::string model_type() const { return request.config.get<std::string>("model_type", ""); }
  std::string tokenizer_class() const { return settings.get<std::string>("tokenizer_class", ""); }

  // From the top of config.json, or else from its language model's part.
  std::optional<Json> config_value(std::string_view key) const {
    if (auto found = request.config.find(key)) return found;
    return io::text_config_of(request.config).find(key);
  }
};

// A token is given as its text, or as an object that holds it.
inline std::string token_content(const Json& token) {
  return (token.is_object() ? token.at("content") : token).as<std::string>();
}

}  // namespace togguf::families
