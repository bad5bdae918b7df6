#pragma once

#include "pipeline/plan/plan.h"
#include "tools/release/evaluation.h"

namespace togguf::tools {

// For a dry run, from a fresh start. Converting is timed on samples; the runtime's time comes from a count of its work.
ReleaseEstimate estimate_release(const ReleaseOptions& options, const ReleaseEvaluation& evaluation,
                                 const Metadata& metadata, const pipeline::Plan& unquantized,
                                 const ReleaseRecord& record, const Observer& observer);

}  // namespace togguf::tools
