#pragma once

#include <span>

#include "togguf/score.h"

namespace togguf::evaluate {

struct TokenScore {
  double divergence = 0;
  double loss = 0;
  bool agrees = true;  // with the reference on the likeliest token
};

// Sets the file's perplexity, divergence and agreement. `scores` holds whole chunks of `per_chunk` each.
void summarize(std::span<const TokenScore> scores, size_t per_chunk, ScoredFile& file);

}  // namespace togguf::evaluate
