#pragma once

#include "io/store/output_guard.h"
#include "tools/release/record.h"

// A release's card, chart, checksums and record.
namespace togguf::tools {

// Refuses a folder in which any of them would replace a file that togguf did not write.
void require_own_side_files(const Path& folder, const io::OutputGuard& guard);

// Within the folder.
std::vector<Path> side_file_names(const ReleaseRecord& record);

// Before a listed file is replaced.
void withdraw_checksums(const Path& folder);

// Writes those that differ. Text that a publisher added to the card stays.
void write_side_files(const Path& folder, const ReleaseRecord& record);

}  // namespace togguf::tools
