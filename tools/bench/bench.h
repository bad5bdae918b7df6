#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "pipeline/stream/stream.h"
#include "tools/bench/kernel_rates.h"
#include "tools/synth/synth.h"

namespace togguf::tools {

struct BenchOptions {
  Path folder = ".";  // on the disk to measure
  SynthOptions checkpoint;
  std::vector<std::string> types = {"bf16", "q8_0", "q6_k", "q4_k_m"};
  uint32_t rounds = 3;  // each time is the median of this many
  double kernel_seconds = 0.05;
  bool kernels_only = false;
  pipeline::StreamOptions stream;
  std::function<void(std::string_view step)> on_step = [](std::string_view) {};
};

struct ConversionRate {
  std::string type;
  uint64_t bytes_written = 0;
  double seconds = 0;       // from a cold cache to a flushed file
  double disk_seconds = 0;  // to move the same bytes and do nothing else
  pipeline::StreamReport stream;
};

struct BenchReport {
  std::vector<KernelRate> decoders;
  std::vector<KernelRate> quantizers;
  SynthReport checkpoint;
  double read_seconds = 0;  // both for checkpoint.bytes
  double write_seconds = 0;
  std::vector<ConversionRate> conversions;
  // By the whole benchmark.
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
};

// Works in a new folder inside options.folder, which is gone afterwards, also after an error.
BenchReport run_bench(const BenchOptions& options);

}  // namespace togguf::tools
