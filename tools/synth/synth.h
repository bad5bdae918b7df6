#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace togguf::tools {

// What is left unset stays as in the real model.
struct SynthOptions {
  std::string shape = "small";  // one of synth_shapes()
  std::optional<uint32_t> layers;
  std::optional<uint32_t> experts;
  std::optional<uint32_t> vocabulary;
  std::optional<uint64_t> size;  // chooses the layers that come nearest to this many bytes
  std::optional<uint64_t> shard_size;
  bool bf16 = false;    // instead of the release's FP8, INT4 or MXFP4
  bool sparse = false;  // weights are holes, which read as zeros
  uint64_t seed = 1;
  // Called with the bytes done and the total, by one thread at a time. May throw to stop.
  std::function<void(uint64_t, uint64_t)> on_progress;
};

struct SynthReport {
  uint32_t layers = 0;
  uint32_t experts = 0;
  uint64_t shards = 0;
  uint64_t tensors = 0;
  uint64_t weights = 0;
  uint64_t bytes = 0;  // of the tensors
  uint32_t least_runnable_layers = 1;
};

struct SynthShape {
  std::string_view name;
  std::string_view description;
};

std::vector<SynthShape> synth_shapes();

// Writes a checkpoint of noise, the same for the same options. `folder` must be new or empty, and a failure leaves it
// so.
SynthReport synthesize(const Path& folder, const SynthOptions& options = {});

}  // namespace togguf::tools
