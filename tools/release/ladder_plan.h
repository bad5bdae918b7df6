#pragma once

#include "convert/session.h"
#include "pipeline/plan/plan.h"
#include "tools/release/record.h"

namespace togguf::tools {

// The source, before any type is chosen.
struct ReleaseSource {
  ReleaseSource(const ReleaseOptions& options, Notices& notices);

  pipeline::Request request;
  pipeline::Source source;
  pipeline::Plan unquantized;  // one file, in the source's precision
  RecordedSource origin;
  uint64_t weights = 0;
};

// A release's GGUFs, under the names that the Hub's tools know.
struct LadderPlan {
  struct Item {
    RecordedModel recorded;     // with the planned sizes, and no checksum
    std::vector<size_t> files;  // indices into the plan's
    bool is_projector = false;
  };

  pipeline::Plan plan;
  std::vector<Item> items;  // largest first, and then the projector
};

// `statistics` takes the place of the options' importance matrix.
LadderPlan plan_ladder(const ReleaseOptions& options, const ReleaseSource& source, const std::vector<RungChoice>& rungs,
                       const std::optional<Path>& statistics, const convert::Session& session);

}  // namespace togguf::tools
