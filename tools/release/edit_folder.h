#pragma once

#include "togguf/edit.h"
#include "tools/release/record.h"

namespace togguf::tools {

// Edits each model in a folder. Of a release, it keeps the card and the checksums true.
EditReport edit_folder(const EditOptions& options, const Observer& observer);

// Edits one of a release's files, whose checksum is the caller's to renew.
EditReport apply_recorded_edit(const Path& file, const RecordedEdit& edit);

}  // namespace togguf::tools
