#pragma once

#include "togguf/runtime.h"

namespace togguf {

struct ScoreOptions {
  std::filesystem::path reference = {};           // a GGUF or a checkpoint
  std::vector<std::filesystem::path> files = {};  // of a model's splits, any or all
  TextOptions text = {};                          // the second half of each chunk is scored
  // Keeps the reference's predictions, so that a later call with the same reference and text need not run it.
  std::optional<std::filesystem::path> logits = {};
  std::optional<std::filesystem::path> svg = {};  // where to write to_svg()

  CheckpointOptions checkpoint = {};                      // of the reference
  std::optional<std::filesystem::path> work_folder = {};  // for what is not kept; default: the first file's folder
  RuntimeOptions runtime = {};
  Resources resources = {};  // `memory` covers the runtime too
};

// KL divergence from the reference, in nats a token.
struct Divergence {
  double mean = 0;
  double error = 0;  // the standard error of the mean, over tokens
  double median = 0;
  double percentile_99 = 0;
  double largest = 0;
  std::vector<double> chunks;  // the mean of each
  size_t worst_chunk = 0;      // an index into those
};

struct ScoredFile {
  std::filesystem::path path;  // of splits, the first
  std::string type;            // such as "Q4_K_M", or "" if the file names none
  uint64_t bytes = 0;          // of all splits
  double bits_per_weight = 0;
  double perplexity = 0;
  Divergence divergence;           // zeros for the reference
  double top_token_agreement = 1;  // the share of tokens at which both find the same one likeliest
};

struct ScoreReport {
  ScoredFile reference;
  std::vector<ScoredFile> files;  // in the order given
  uint64_t chunks = 0;
  uint64_t chunk_tokens = 0;
  uint64_t scored_tokens = 0;
  bool logits_reused = false;
  Notices notices;

  RuntimeFacts runtime;
  RunTotals totals;
};

// Runs the reference once, and then each file. During the step "scoring", progress counts tokens.
TOGGUF_API ScoreReport score_models(const ScoreOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const ScoreReport& report);
// A chart of each file's size against its divergence.
TOGGUF_API std::string to_svg(const ScoreReport& report);

}  // namespace togguf
