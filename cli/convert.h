#pragma once

#include "cli/part.h"
#include "pipeline/plan/planner.h"
#include "pipeline/stream/stream.h"

namespace togguf::cli {

struct ConvertOptions {
  pipeline::Request request;
  pipeline::StreamOptions stream;
  Part part;
  bool checksums = false;
  bool dry_run = false;
  bool json = false;
  pipeline::Planner planner;
};

// All that `togguf convert` does once its command line is read.
void run_conversion(ConvertOptions options);

}  // namespace togguf::cli
