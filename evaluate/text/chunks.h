#pragma once

#include <span>

#include "base/error.h"
#include "evaluate/text/tokenizer.h"
#include "togguf/convert.h"
#include "togguf/runtime.h"

namespace togguf::evaluate {

// Runs of tokens of one length, each of which a model sees alone.
struct Chunks {
  uint64_t length = 1;
  Tokens tokens;

  uint64_t count() const { return tokens.size() / length; }
  // Fewer at the end.
  std::span<const int32_t> some(uint64_t first, uint64_t most) const;
  // Every part.count-th.
  Chunks share(Part part) const;
};

// Refuses options that make no sense, but not a lack of files.
void check_text_options(const TextOptions& options);

// The user's texts, read and checked before any model is.
class Texts {
 public:
  explicit Texts(TextOptions options);

  // Without their folders.
  std::vector<std::string> names() const;
  // Of the texts and the options.
  const std::string& digest() const { return digest_; }

  // Cuts each file as llama-imatrix and llama-perplexity do, and takes the files' chunks in turn. Frees the texts.
  Chunks take_chunks(Tokenizer& tokenizer, Notices& notices);

 private:
  // At least `wanted`, if the file has as many.
  Tokens tokens_of(size_t file, uint64_t wanted, Tokenizer& tokenizer) const;

  TextOptions options_;
  std::vector<std::string> texts_;
  std::string digest_;
};

}  // namespace togguf::evaluate
