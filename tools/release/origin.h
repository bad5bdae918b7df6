#pragma once

#include "pipeline/plan/source.h"
#include "tools/release/record.h"

namespace togguf::tools {

// What the card says of the source, and the name that the files start with.
RecordedSource describe_origin(const ReleaseOptions& options, const pipeline::Source& source);

}  // namespace togguf::tools
