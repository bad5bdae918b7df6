#pragma once

#include "togguf/options.h"
#include "togguf/run.h"

namespace togguf {

struct EditOptions {
  std::filesystem::path file = {};                   // a GGUF, any of its splits, or a folder of models
  std::optional<std::filesystem::path> output = {};  // for an edited copy
  MetadataEdits edits = {};
};

struct EditReport {
  enum class Way { unchanged, in_place, rewritten };

  std::filesystem::path file;  // of splits, the first; of a symbolic link, its target
  Way way = Way::unchanged;
  uint64_t spare_bytes = 0;  // left in the header for later edits
  Notices notices;
  RunTotals totals;
  std::vector<EditReport> files = {};  // of a folder
};

// Changes a GGUF's metadata: in place if the header has room, else through a copy that replaces it when whole.
// First finishes an edit that was interrupted.
TOGGUF_API EditReport edit_metadata(const EditOptions& options, const Observer& observer = {});
TOGGUF_API std::string to_json(const EditReport& report);

}  // namespace togguf
