#pragma once

#include <functional>

#include "cli/part.h"
#include "pipeline/plan.h"
#include "pipeline/stream.h"

namespace togguf::cli {

struct ConvertOptions {
  pipeline::Request request;
  pipeline::StreamOptions stream;
  Part part;
  bool checksums = false;
  bool dry_run = false;
  bool json = false;
  // For a command that must look at the source before it knows what to ask for. Stands in for make_plan().
  std::function<pipeline::Plan(const ConvertOptions&, pipeline::Source)> planner;
};

// All that `togguf convert` does once its command line is read.
void run_conversion(ConvertOptions options);

}  // namespace togguf::cli
