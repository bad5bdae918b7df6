#pragma once

#include "togguf/convert.h"
#include "togguf/runtime.h"

namespace togguf {

struct CalibrateOptions {
  std::filesystem::path source = {};                        // a checkpoint or a GGUF
  std::filesystem::path output = {};                        // a dry run needs none
  std::optional<std::filesystem::path> plain_imatrix = {};  // a second, small file without the second moments
  TextOptions text = {};                                    // a dry run needs no files
  bool dry_run = false;                                     // needs no runtime either

  bool diagonal_only = false;  // gather no second moments
  uint32_t span = 4096;        // second moments are kept for pairs within this many columns; a multiple of 256
  // Experts get second moments of their own while the output stays within this size. Default: 5% of the model in BF16,
  // or 2 GB if that is more.
  std::optional<uint64_t> max_size = {};
  Part part = {};  // a share of the chunks; "{part}" in the outputs becomes its number, from 1

  // A checkpoint is first converted to a GGUF of this type, which is removed afterwards. Default: "auto".
  std::optional<std::string> type = {};
  CheckpointOptions checkpoint = {};
  std::optional<std::filesystem::path> work_folder = {};  // for that GGUF and the running sums; default: the output's
  RuntimeOptions runtime = {};
  Resources resources = {};  // `memory` covers the runtime too
};

struct CalibratedTensor {
  std::string name;
  uint64_t columns = 0;
  uint64_t matrices = 1;                // experts or heads
  std::string moments;                  // "none", "pooled" or "each" (matrix)
  std::string same_input_as;            // the tensor that holds its second moments, if another does
  std::vector<uint64_t> expert_tokens;  // how many tokens each expert saw; empty for other tensors, and in a dry run
};

struct CalibrateReport {
  std::filesystem::path output;
  uint64_t bytes = 0;        // of the output
  uint64_t model_bytes = 0;  // of the model's weights in BF16
  uint64_t work_bytes = 0;   // the most that the work folder holds meanwhile
  std::vector<CalibratedTensor> tensors;
  Part part;
  uint64_t chunks = 0;  // of this part
  uint64_t tokens = 0;
  uint64_t chunks_resumed = 0;
  uint64_t batch_tokens = 0;  // the model is read once for this many
  Notices notices;

  uint64_t planned_memory = 0;
  std::optional<RuntimeFacts> runtime;  // none in a dry run
  uint32_t gpu_layers = 0;
  RunTotals totals;
  uint64_t peak_memory = 0;  // of this process and the runtime
};

// Writes an importance matrix with second moments, or goes on from where an earlier run stopped.
// During the step "calibrating", progress counts tokens.
TOGGUF_API CalibrateReport calibrate_model(const CalibrateOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const CalibrateReport& report);

}  // namespace togguf
