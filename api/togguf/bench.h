#pragma once

#include "togguf/synth.h"

namespace togguf {

struct BenchOptions {
  std::filesystem::path folder = ".";  // on the disk to measure
  SynthOptions checkpoint = {};        // about 2 GB, unless it is cut or its shape is "tiny"
  std::vector<std::string> types = {"bf16", "q8_0", "q6_k", "q4_k_m"};
  uint32_t rounds = 3;           // each time is the median of this many
  double kernel_seconds = 0.05;  // of CPU time, for each kernel
  bool kernels_only = false;
  Resources resources = {};
};

struct KernelRate {
  std::string name;
  double weights_per_second = 0;
  double bytes_per_weight = 0;  // of what a decoder reads or a quantizer writes
};

struct ConversionRate {
  std::string type;
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  double seconds = 0;       // from a cold cache to a flushed file
  double disk_seconds = 0;  // to move the same bytes and do nothing else
  StreamFacts stream;
};

struct BenchReport {
  std::string simd;  // the instruction set, such as "AVX2"
  std::vector<KernelRate> decoders;
  std::vector<KernelRate> quantizers;
  SynthReport checkpoint;
  double read_seconds = 0;  // both for checkpoint.bytes
  double write_seconds = 0;
  std::vector<ConversionRate> conversions;
  RunTotals totals;
};

// Works in a new folder inside options.folder, which is gone afterwards, also after an error.
TOGGUF_API BenchReport run_benchmark(const BenchOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const BenchReport& report);

}  // namespace togguf
