#include "evaluate/score/token_scores.h"

#include <algorithm>
#include <cmath>

namespace togguf::evaluate {
namespace {

// Between the two nearest, as NumPy and llama-perplexity take it.
double quantile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - static_cast<double>(below));
}

}  // namespace

void summarize(std::span<const TokenScore> scores, size_t per_chunk, ScoredFile& file) {
  const auto count = static_cast<double>(scores.size());
  Divergence divergence = {.chunks = std::vector<double>(scores.size() / per_chunk)};
  std::vector<double> sorted;
  double loss = 0;
  for (const TokenScore& score : scores) {
    divergence.chunks[sorted.size() / per_chunk] += score.divergence / static_cast<double>(per_chunk);
    divergence.mean += score.divergence / count;
    loss += score.loss / count;
    sorted.push_back(score.divergence);
  }
  double squares = 0;
  for (const double value : sorted) squares += (value - divergence.mean) * (value - divergence.mean);
  divergence.error = std::sqrt(squares / std::max(count - 1, 1.0) / count);
  std::ranges::sort(sorted);
  divergence.median = quantile(sorted, 0.5);
  divergence.percentile_99 = quantile(sorted, 0.99);
  divergence.largest = sorted.back();
  divergence.worst_chunk = std::ranges::max_element(divergence.chunks) - divergence.chunks.begin();
  file.divergence = std::move(divergence);
  file.perplexity = std::exp(loss);
  file.top_token_agreement = static_cast<double>(std::ranges::count(scores, true, &TokenScore::agrees)) / count;
}

}  // namespace togguf::evaluate
