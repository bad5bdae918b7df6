#pragma once

#include "togguf/bench.h"

namespace togguf::tools {

BenchReport run_bench(const BenchOptions& options, const Observer& observer = {});

}  // namespace togguf::tools
