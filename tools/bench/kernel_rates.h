#pragma once

#include <string>
#include <vector>

#include "pipeline/stream/stream.h"
#include "togguf/bench.h"

namespace togguf::tools {

// Each runs on the calling thread for about `seconds` of its CPU time. Only `options.stop` is used.
std::vector<KernelRate> measure_decoders(double seconds, const pipeline::StreamOptions& options);
std::vector<KernelRate> measure_quantizers(double seconds, const pipeline::StreamOptions& options);

}  // namespace togguf::tools
