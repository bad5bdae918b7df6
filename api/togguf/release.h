#pragma once

#include "togguf/convert.h"
#include "togguf/runtime.h"

namespace togguf {

struct ReleaseOptions {
  // Its output is the folder. With no types, sizes or variants, togguf picks a ladder. Splits default to 48 GB, and
  // the projector names itself.
  ConvertOptions convert = {};

  TextOptions text = {};  // to calibrate on; an eighth is held out to score on, unless there are score_texts
  std::vector<std::filesystem::path> score_texts = {};
  uint32_t score_chunks = 64;  // at most
  RuntimeOptions runtime = {};
  bool no_runtime = false;

  std::optional<std::string> name = {};        // at the start of each file's name; default: the source's
  std::optional<std::string> base_model = {};  // the source's org/name on the Hub, if togguf cannot tell
  bool keep_all = false;                       // also a file that is larger and worse than another
  // For the statistics and for what a rerun need not do again. Default: the folder's name with ".work".
  std::optional<std::filesystem::path> work_folder = {};
};

struct ReleasedFile {
  std::filesystem::path path;  // within the folder
  uint64_t bytes = 0;
  std::string sha256;  // empty in a dry run
};

// On held-out text, against the source.
struct ReleasedQuality {
  double divergence = 0;  // the mean
  double error = 0;
  double percentile_99 = 0;
  double worst_chunk = 0;
  double perplexity = 0;
  double top_token_agreement = 0;
};

// One type, or the projector.
struct ReleasedModel {
  std::string type;
  std::vector<ReleasedFile> files;
  uint64_t bytes = 0;
  double bits_per_weight = 0;
  std::string verdict;
  std::optional<ReleasedQuality> quality;
  std::string left_out_for;  // the type that is smaller and better, if there is one
};

struct ReleaseEstimate {
  uint64_t folder_bytes = 0;
  uint64_t work_bytes = 0;
  double calibrate_seconds = 0;
  double convert_seconds = 0;  // with checksums and verifying
  double score_seconds = 0;
};

struct ReleaseReport {
  std::filesystem::path folder;
  std::vector<ReleasedModel> models;  // largest first
  std::optional<ReleasedModel> projector;
  std::vector<std::filesystem::path> other_files;  // the card and its like, within the folder
  bool finished = false;                           // not in a dry run, nor while other parts are at work
  std::optional<ReleaseEstimate> estimate;         // of a dry run
  Notices notices;
  RunTotals totals;
};

// Calibrates, writes a ladder from one read, verifies and scores each file, and writes a model card and checksums.
// Goes on from where an earlier run stopped, and keeps the types that an earlier release has in the folder.
TOGGUF_API ReleaseReport release_model(const ReleaseOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const ReleaseReport& report);

}  // namespace togguf
