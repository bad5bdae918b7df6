#pragma once

#include "togguf/options.h"
#include "togguf/run.h"

namespace togguf {

struct VerifyOptions {
  std::vector<std::filesystem::path> files = {};     // of a model's splits, any or all
  std::optional<std::filesystem::path> source = {};  // to compare every tensor with
  CheckpointOptions checkpoint = {};
  std::vector<uint32_t> prune_layers = {};           // the source's layers that the conversion left out
  std::optional<std::filesystem::path> report = {};  // an HTML page to write
  bool strict = false;                               // a layer that was skipped fails the file

  std::vector<std::filesystem::path> runtimes = {};  // where llama-server is; default: on PATH
  bool no_runtime = false;
  uint32_t timeout = 600;                   // in seconds, for each load and each request
  std::optional<uint64_t> load_limit = {};  // the largest model to load; default: 90% of the free memory
  Resources resources = {};
};

// Worst first.
enum class CheckStatus { failed, skipped, passed };

inline const char* name_of(CheckStatus status) {
  return status == CheckStatus::failed ? "failed" : status == CheckStatus::skipped ? "skipped" : "passed";
}

struct Check {
  std::string name;
  CheckStatus status = CheckStatus::skipped;
  std::string detail;  // what was found, the cause of a failure, or the reason for a skip
  std::string code;    // of the failure or the skip, if it has one
};

struct VerifiedLayer {
  std::string name;
  CheckStatus status = CheckStatus::skipped;  // passed only if every check was made and passed
  std::vector<Check> checks;
};

// How far one runtime gets with one file.
struct RuntimeAttempt {
  std::filesystem::path runtime;
  CheckStatus parses = CheckStatus::skipped;
  CheckStatus loads = CheckStatus::skipped;
  CheckStatus runs = CheckStatus::skipped;
};

// In tokens a second, on the CPU.
struct TokenRates {
  double prefill = 0;
  double decode = 0;
};

// One tensor against the weights that it was made from. An error is the RMS of the differences over the RMS of the
// source: 0 for a copy, 1 for zeros, 1.4 for unrelated weights, infinity for NaN.
struct ComparedTensor {
  std::string name;
  std::string type;
  CheckStatus status = CheckStatus::skipped;
  std::string cause;
  double error = 0;
  double limit = 0;
  std::vector<double> expert_errors;
  std::vector<uint64_t> failed_experts;
};

struct VerifiedFile {
  std::filesystem::path file;
  bool failed = false;
  std::string verdict;  // one line: what passed, and what was not checked
  std::vector<VerifiedLayer> layers;
  std::vector<RuntimeAttempt> attempts;  // one for each runtime, if any was tried
  std::optional<TokenRates> rates;
  std::vector<ComparedTensor> tensors;  // with a source: the failed, the passed, the skipped; each worst first
  Notices notices;
};

struct VerifyReport {
  bool failed = false;
  std::vector<VerifiedFile> files;  // one for each model
  std::vector<std::filesystem::path> runtimes;
  RunTotals totals;
};

// A fault of a file is a failed check, never an exception.
TOGGUF_API VerifyReport verify_models(const VerifyOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const VerifyReport& report);

}  // namespace togguf
