#pragma once

#include <optional>

#include "families/checkpoint.h"

namespace togguf::families {

struct EmbeddingAndHead {
  View embedding;
  std::optional<View> head;  // absent when the embedding serves as the head
};

// Takes "weight" from both places. When they are `tied`, either may be missing and a stored copy is left out, with a
// notice if it is too large to compare whole. A head that differs is kept all the same, as transformers 5 keeps it.
EmbeddingAndHead take_vocabulary(const Checkpoint& embedding, const Checkpoint& head, const Shape& shape, bool tied);

// Reads both up to their first difference.
bool is_exact_copy(const View& head, const View& embedding);

}  // namespace togguf::families
