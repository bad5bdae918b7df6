#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "togguf/run.h"

namespace togguf {

// What is left unset stays as in the real model.
struct SynthOptions {
  std::string shape = "small";  // one of list_synth_shapes()
  std::optional<uint32_t> layers = {};
  std::optional<uint32_t> experts = {};
  std::optional<uint32_t> vocabulary = {};
  std::optional<uint64_t> size = {};  // chooses the layers that come nearest to this many bytes
  std::optional<uint64_t> shard_size = {};
  bool bf16 = false;    // instead of the release's FP8, INT4 or MXFP4
  bool sparse = false;  // weights are holes, which read as zeros
  uint64_t seed = 1;
  std::optional<std::string> format = {};  // of the experts: one of list_synth_formats()
};

struct SynthReport {
  uint32_t layers = 0;
  uint32_t experts = 0;
  uint64_t shards = 0;
  uint64_t tensors = 0;
  uint64_t weights = 0;
  uint64_t bytes = 0;  // of the tensors
  Notices notices;
  RunTotals totals;
};

struct SynthShape {
  std::string_view name;
  std::string_view description;
};

TOGGUF_API std::vector<SynthShape> list_synth_shapes();
TOGGUF_API std::vector<SynthShape> list_synth_formats();

// Writes a checkpoint of noise, the same for the same options. `folder` must be new or empty, and a failure leaves it
// so.
TOGGUF_API SynthReport synthesize_checkpoint(const std::filesystem::path& folder, const SynthOptions& options = {},
                                             const Observer& observer = {});
TOGGUF_API std::string to_json(const SynthReport& report);

}  // namespace togguf
