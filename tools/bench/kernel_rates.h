#pragma once

#include <string>
#include <vector>

#include "pipeline/stream/stream.h"

namespace togguf::tools {

struct KernelRate {
  std::string name;
  double weights_per_second = 0;
  double bytes_per_weight = 0;  // of what a decoder reads or a quantizer writes
};

// Each runs on the calling thread for about `seconds` of its CPU time. Only `options.stop` is used.
std::vector<KernelRate> measure_decoders(double seconds, const pipeline::StreamOptions& options);
std::vector<KernelRate> measure_quantizers(double seconds, const pipeline::StreamOptions& options);

}  // namespace togguf::tools
