#pragma once

#include <optional>

#include "io/gguf/metadata_edits.h"

namespace togguf::tools {

struct EditResult {
  enum class Way { unchanged, in_place, rewritten };

  Path file;  // of splits, the first; of a symbolic link, its target
  Way way = Way::unchanged;
  uint64_t bytes_written = 0;
  uint64_t spare_bytes = 0;  // left in the header for later edits
};

// Changes a GGUF's metadata: in place if the header has room, else through a copy that replaces it when whole.
// With `output`, the copy goes there. First finishes an edit that was interrupted.
EditResult edit_gguf(const Path& path, const io::MetadataEdits& edits, const std::optional<Path>& output,
                     Notices& notices);

}  // namespace togguf::tools
