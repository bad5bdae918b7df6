#pragma once

#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/metadata.h"

namespace togguf::families {

struct TokenizerRequest {
  Path folder;
  Json config;                               // the whole config.json
  std::optional<uint32_t> vocabulary_size;   // the embedding's rows, to which the tokens are padded
  std::optional<std::string> pre_tokenizer;  // --pre-tokenizer
  // Where settings and templates are looked for, in order, if not in `folder` alone. That has the vocabulary.
  std::vector<Path> search_folders = {};

  // Lets the files in an adapter's folder outrank all others.
  void put_first(const Path& adapter);
  // In the first of the search_folders that has it, or else in `folder`.
  Path file(std::string_view name) const;
};

// Writes every tokenizer.* key. What depends on the family follows from general.architecture, which must be set, and
// from the config. A key that the family has already set stays as it is.
void add_tokenizer(const TokenizerRequest& request, Metadata& metadata, Notices& notices);

// The same in two steps, so that a large tokenizer.json is read on another thread while the tensors' headers are.
class PendingTokenizer {
 public:
  // Starts early only if the architecture is known already. The request's vocabulary_size is not used.
  PendingTokenizer(TokenizerRequest request, std::optional<std::string_view> architecture);
  ~PendingTokenizer();

  // Any error of the reading is thrown here.
  void add(std::optional<uint32_t> vocabulary_size, Metadata& metadata, Notices& notices);

 private:
  struct Reading;
  static std::unique_ptr<Reading> read(const TokenizerRequest& request, const Metadata& metadata);

  TokenizerRequest request_;
  std::future<std::unique_ptr<Reading>> early_;
};

}  // namespace togguf::families
