#pragma once

#include "evaluate/text/chunks.h"
#include "io/os/new_file.h"

// A file of the reference's predictions: a head, the text's tokens, and a Prediction for each token that is scored.
namespace togguf::evaluate {

// Its narrowed logits follow it.
struct Prediction {
  float loss = 0;  // -log of the probability of the token that came
  int32_t top = 0;
};

class KeptLogits {
 public:
  // Nothing unless the file is whole and has this identity, which is a SHA-256 in hexadecimal.
  static std::optional<KeptLogits> open(const Path& path, std::string_view identity);
  // Whether there is no such file, or it holds predictions of any identity.
  static bool may_replace(const Path& path);

  const Chunks& chunks() const { return chunks_; }
  uint64_t vocabulary() const { return vocabulary_; }
  // Thread-safe. `logits` has room for the vocabulary, or is empty.
  Prediction read(uint64_t index, std::span<uint16_t> logits) const;

 private:
  io::File file_;
  Chunks chunks_;
  uint64_t vocabulary_ = 0;
};

class KeptLogitsWriter {
 public:
  // The caller holds the lock on `path`.
  KeptLogitsWriter(const Path& path, std::string_view identity, const Chunks& chunks, uint64_t vocabulary);

  // Thread-safe.
  void write(uint64_t index, const Prediction& prediction, std::span<const uint16_t> logits) const;
  void finish() { file_.finish(head_); }

 private:
  io::NewFile file_;
  std::string head_;
  uint64_t token_count_;
};

}  // namespace togguf::evaluate
