#pragma once

#include "convert/session.h"
#include "io/store/output_guard.h"
#include "pipeline/plan/plan.h"
#include "togguf/convert.h"

namespace togguf::convert {

// Options -> Conversion -> Report.
class Conversion {
 public:
  // Plans: reads headers, makes every refusal that needs no weights, and writes nothing but a recipe.
  Conversion(ConvertOptions options, const Session& session);

  const ConvertReport& report() const { return report_; }

  // Writes this part's files, going on from wherever an earlier run stopped.
  void run(const Session& session);

 private:
  ConvertOptions options_;
  pipeline::Plan plan_;
  io::OutputGuard guard_;
  ConvertReport report_;
};

ConvertReport run_conversion(const ConvertOptions& options, const Observer& observer);

}  // namespace togguf::convert
