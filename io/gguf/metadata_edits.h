#pragma once

#include "base/error.h"
#include "base/metadata.h"
#include "togguf/options.h"

namespace togguf::io {

// Reads the chat template's file, which may be a pipe, so that the edits can be applied any number of times.
MetadataEdits with_template_read(MetadataEdits edits);

// Unsets, then sets. A value that does not fit its key, or a key that describes the file's layout, is a UsageError.
void apply_edits(const MetadataEdits& edits, Metadata& metadata, Notices& notices);

}  // namespace togguf::io
