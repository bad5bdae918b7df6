#pragma once

#include "pipeline/plan/plan.h"
#include "togguf/calibrate.h"
#include "tools/release/ledger.h"
#include "tools/release/record.h"

namespace togguf::tools {

// A release's use of the runtime: calibrating and scoring, on the two parts of its text.
class ReleaseEvaluation {
 public:
  // Finds out what can be done, and gives notice of what cannot. `unquantized` is the plan of the source as it is.
  ReleaseEvaluation(const ReleaseOptions& options, const Observer& observer, Path work, const Metadata& metadata,
                    const pipeline::Plan& unquantized, Notices& notices);

  bool calibrates() const { return calibrates_; }
  // Empty if it scores.
  const std::string& unscored_because() const { return unscored_because_; }
  uint64_t calibration_bytes() const;
  uint64_t score_bytes() const;

  // Writes the texts' parts, and then the statistics unless they are there.
  void prepare(Ledger& ledger, Notices& notices) const;
  CalibrateOptions calibrate_options() const;
  Path statistics() const { return work_ / "statistics.gguf"; }
  Path plain_imatrix() const { return work_ / "imatrix.gguf"; }

  // These set the model's quality and the method's figures. `id` stands for the model's bytes.
  void recall_score(const Ledger& ledger, const std::string& id, ReleasedModel& model, RecordedMethod& method) const;
  void score(Ledger& ledger, const std::string& id, const Path& file, Notices& notices) const;

 private:
  struct Text {
    Path path;  // in the work folder
    std::string bytes;
  };

  void read_texts();
  std::string key_of(const std::vector<Text>& texts) const;
  TextOptions text_options(const std::vector<Text>& texts) const;
  std::string score_key(const std::string& id) const;

  const ReleaseOptions& options_;
  const Observer& observer_;
  Path work_;
  std::string source_key_;
  bool calibrates_ = false;
  std::string unscored_because_;
  std::vector<Text> calibration_texts_;
  std::vector<Text> score_texts_;
};

}  // namespace togguf::tools
