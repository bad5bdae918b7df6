#pragma once

#include <memory>
#include <span>

#include "io/store/excerpts.h"
#include "io/store/output_guard.h"
#include "pipeline/plan/plan.h"
#include "togguf/convert.h"

namespace togguf::convert {

// While it lives, planning on its thread is recorded or replayed, if the options ask for either.
class SavedPlan {
 public:
  explicit SavedPlan(const ConvertOptions& options);

  // Once the plan is made. Saves the record, or else refuses a part that lacks one of its `shards`, and takes the
  // other shards off the plan's inputs.
  void finish(pipeline::Plan& plan, std::span<const Path> shards, const io::OutputGuard& guard) const;

 private:
  const ConvertOptions& options_;
  std::unique_ptr<io::Excerpts> excerpts_;
  io::Excerpts::Use use_;
};

}  // namespace togguf::convert
